#pragma once

#include <cstddef>

namespace thor {

/// 64-byte aligned host memory. Large blocks lie in huge pages and come from a bounded pool, because faulting in
/// fresh pages costs more than most kernels. Throws `std::bad_alloc`.
void* allocate_host(size_t bytes);
/// `bytes` is what `allocate_host` was given.
void release_host(void* memory, size_t bytes) noexcept;

struct HostPoolUsage {
  size_t idle_bytes = 0;  ///< Released, and kept for reuse.
  size_t limit_bytes = 0;
};
HostPoolUsage host_pool_usage();

}  // namespace thor
