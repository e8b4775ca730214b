#pragma once

#include <cstddef>

namespace thor {

/// 64-byte aligned host memory. Large blocks are huge-page aligned and come from a bounded pool, because faulting in
/// fresh pages costs more than most kernels. Throws `std::bad_alloc`.
void* allocate_host(size_t bytes);
void release_host(void* memory, size_t bytes) noexcept;

}  // namespace thor
