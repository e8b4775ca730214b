// The sanitizers are really on, and the host pool hides nothing from them.

#include <cstdint>

#include "harness.h"
#include "ir/shape.h"
#include "reports.h"
#include "runtime/host_memory.h"

namespace thor::testing {
namespace {

/// From malloc, pooled, and in huge pages.
constexpr size_t kBlockSizes[] = {100, 200'001, 5'000'003};

volatile char* allocate_bytes(size_t bytes) { return static_cast<char*>(allocate_host(bytes)); }

}  // namespace

TEST(an_access_beside_host_memory_is_reported) {
  for (const size_t bytes : kBlockSizes) {
    CHECK(is_reported("AddressSanitizer", [&] { allocate_bytes(bytes)[bytes] = 0; }));
    CHECK(is_reported("AddressSanitizer", [&] {
      // A block may start at its first page's start, but two in a row do not.
      for (int attempt = 0; attempt < 2; ++attempt) allocate_bytes(bytes)[-1] = 0;
    }));
    CHECK(!is_reported("Sanitizer", [&] { allocate_bytes(bytes)[bytes - 1] = allocate_bytes(bytes)[0]; }));
  }
}

TEST(a_use_of_released_host_memory_is_reported) {
  for (const size_t bytes : kBlockSizes) {
    CHECK(is_reported("AddressSanitizer", [&] {
      void* const memory = allocate_host(bytes);
      release_host(memory, bytes);
      *static_cast<volatile char*>(memory) = 0;
    }));
  }
}

TEST(undefined_behaviour_in_the_library_is_reported) {
  CHECK(is_reported("signed integer overflow", [] { dense_strides({2, INT64_MAX, 2}, {0, 1, 2}); }));
  CHECK(is_reported("Assertion", [] { dense_strides({2}, {1}); }));
}

}  // namespace thor::testing
