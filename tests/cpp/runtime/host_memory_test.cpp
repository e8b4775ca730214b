#include "runtime/host_memory.h"

#include <cstdint>
#include <cstring>
#include <new>
#include <set>
#include <vector>

#include "harness.h"
#include "sandbox.h"

namespace thor::testing {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

uintptr_t address(const void* memory) { return reinterpret_cast<uintptr_t>(memory); }

}  // namespace

TEST(memory_of_every_size_is_aligned_and_separate) {
  for (size_t power = 1; power <= 4 * kMiB; power *= 2) {
    for (const size_t bytes : {power - 1, power, power + 1}) {
      auto* first = static_cast<char*>(allocate_host(bytes));
      auto* second = static_cast<char*>(allocate_host(bytes));
      CHECK(address(first) % 64 == 0 && address(second) % 64 == 0);
      std::memset(first, 1, bytes);
      std::memset(second, 2, bytes);
      CHECK(std::memchr(first, 2, bytes) == nullptr);
      release_host(first, bytes);
      release_host(second, bytes);
    }
  }
}

TEST(a_released_block_serves_a_request_of_similar_size) {
  void* first = allocate_host(20 * kMiB);
  release_host(first, 20 * kMiB);
  const size_t idle = host_pool_usage().idle_bytes;
  void* second = allocate_host(19 * kMiB);
  CHECK(idle - host_pool_usage().idle_bytes >= 20 * kMiB);
  CHECK_EQ(address(second) / 4096, address(first) / 4096);
  release_host(second, 19 * kMiB);
}

TEST(large_blocks_start_in_a_huge_page_at_offsets_that_do_not_alias) {
  std::set<uintptr_t> offsets;
  for (int count = 0; count < 8; ++count) {
    void* memory = allocate_host(4 * kMiB);
    offsets.insert(address(memory) % (2 * kMiB));
    release_host(memory, 4 * kMiB);
  }
  CHECK(offsets.size() == 8 && *offsets.rbegin() < 4096);
}

TEST(the_pool_keeps_no_more_than_its_limit) {
  const size_t limit = host_pool_usage().limit_bytes;
  std::vector<void*> blocks(12);
  for (void*& block : blocks) block = allocate_host(limit / 8);
  for (void* block : blocks) release_host(block, limit / 8);
  const size_t idle = host_pool_usage().idle_bytes;
  CHECK(idle > limit / 2 && idle <= limit);

  release_host(allocate_host(limit + 1), limit + 1);
  CHECK_EQ(host_pool_usage().idle_bytes, idle);
}

TEST(prefaulted_blocks_are_left_in_the_pool) {
  const Setting threads("THOR_NUM_THREADS", "2");
  CHECK(succeeds_in_child([] {
    CHECK_THROWS(std::bad_alloc, "", allocate_host(size_t{1} << 55));  // Empties the pool.
    const HostPrefault prefault({4 * kMiB, 100, host_pool_usage().limit_bytes, 4 * kMiB});
    while (host_pool_usage().idle_bytes < 8 * kMiB) std::this_thread::yield();
    allocate_host(4 * kMiB);
    allocate_host(4 * kMiB);
    return host_pool_usage().idle_bytes == 0;
  }));
}

TEST(an_impossible_request_throws) {
  CHECK_THROWS(std::bad_alloc, "", allocate_host(size_t{1} << 55));
  CHECK_THROWS(std::bad_alloc, "", allocate_host(SIZE_MAX));
}

}  // namespace thor::testing
