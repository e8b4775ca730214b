#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

// An allocator of our own tells AddressSanitizer which of its bytes may be used. In other builds these do nothing.

namespace thor {

inline void poison([[maybe_unused]] const void* start, [[maybe_unused]] size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  __asan_poison_memory_region(start, bytes);
#endif
}

/// Also needed before `munmap`, since the addresses may be mapped again by anyone.
inline void unpoison([[maybe_unused]] const void* start, [[maybe_unused]] size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  __asan_unpoison_memory_region(start, bytes);
#endif
}

}  // namespace thor
