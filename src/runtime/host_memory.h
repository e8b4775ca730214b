#pragma once

#include <cstddef>
#include <thread>
#include <vector>

namespace thor {

/// 64-byte aligned host memory. Large blocks lie in huge pages and come from a bounded pool, because faulting in
/// fresh pages costs more than most kernels. Throws `std::bad_alloc`.
void* allocate_host(size_t bytes);
/// `bytes` is what `allocate_host` was given.
void release_host(void* memory, size_t bytes) noexcept;

/// While it lives, a thread faults in blocks of these sizes and leaves them in the pool, so that arrays which are about
/// to be allocated cost no page faults. It does nothing for small sizes, or if Thor may use only one thread.
class HostPrefault {
 public:
  explicit HostPrefault(std::vector<size_t> sizes);

 private:
  std::jthread thread_;
};

struct HostPoolUsage {
  size_t idle_bytes = 0;  ///< Released, and kept for reuse.
  size_t limit_bytes = 0;
};
HostPoolUsage host_pool_usage();

}  // namespace thor
