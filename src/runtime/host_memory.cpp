#include "runtime/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <new>
#include <system_error>

#include "runtime/fork_guard.h"
#include "runtime/poison.h"
#include "runtime/sharing.h"
#include "runtime/system.h"

namespace thor {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kPooledFrom = size_t{128} << 10;  // From here up, malloc gives pages back to the system.
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargestRequest = size_t{1} << 56;
constexpr size_t kMaxIdleBytes = size_t{1} << 30;
constexpr size_t kMaxIdleBlocks = 256;
constexpr size_t kCheckedFrom = size_t{64} << 20;  // Faulting this in takes far longer than asking whether it fits.

// Addresses that are equal modulo this share a cache set and look alike to the store buffer, so consecutive
// allocations start at different offsets in their blocks.
constexpr size_t kAliasPeriod = 4096;
constexpr size_t kStagger = 1536;

size_t past_boundary(const void* address, size_t period) { return reinterpret_cast<uintptr_t>(address) % period; }

/// Aligns a plain `malloc`, whose per-thread cache `aligned_alloc` would bypass. The byte before holds the shift.
void* allocate_small(size_t bytes) {
  auto* start = static_cast<uint8_t*>(std::malloc(bytes + kAlignment));
  if (start == nullptr) throw std::bad_alloc();
  const size_t shift = kAlignment - past_boundary(start, kAlignment);
  start[shift - 1] = static_cast<uint8_t>(shift);
  poison(start, bytes + kAlignment);
  unpoison(start + shift, bytes);
  return start + shift;
}

void release_small(uint8_t* memory) {
  unpoison(memory - 1, 1);
  std::free(memory - memory[-1]);
}

struct Block {
  uint8_t* start = nullptr;
  size_t bytes = 0;
};

/// Four size classes to each doubling, with room for the stagger. The pages that are never touched cost nothing.
size_t block_size(size_t bytes) {
  const size_t step = bytes > kMaxIdleBytes ? kHugePage : std::bit_floor(bytes) / 4;  // The largest are never reused.
  return (bytes + step - 1) / step * step + kAliasPeriod;
}

/// Null if the system refuses.
uint8_t* map_block(size_t bytes) {
  const size_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapping = mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* start = static_cast<uint8_t*>(mapping);
  if (slack == 0) return start;

  const auto page = static_cast<size_t>(getpagesize());
  const size_t head = (kHugePage - past_boundary(start, kHugePage)) % kHugePage;
  if (head > 0) munmap(start, head);
  munmap(start + head + (bytes + page - 1) / page * page, slack - head);
  madvise(start + head, bytes, MADV_HUGEPAGE);
  return start + head;
}

void unmap_block(Block block) {
  unpoison(block.start, block.bytes);
  munmap(block.start, block.bytes);
}

class BlockPool {
 public:
  BlockPool() : limit_(std::min(kMaxIdleBytes, static_cast<size_t>(usable_memory()) / 8)) {
    idle_.reserve(kMaxIdleBlocks);
  }

  uint8_t* take(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    // The newest is the likeliest to be in the cache.
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](Block block) { return block.bytes == bytes; });
    if (found != idle_.rend()) {
      uint8_t* start = found->start;
      idle_.erase(std::next(found).base());
      idle_bytes_ -= bytes;
      return start;
    }
    if (uint8_t* start = map(bytes)) return start;
    while (!idle_.empty()) drop_oldest();
    if (uint8_t* start = map(bytes)) return start;
    throw std::bad_alloc();
  }

  void give(Block block) noexcept {
    if (block.bytes > limit_) {
      unmap(block);
      return;
    }
    poison(block.start, block.bytes);
    const std::scoped_lock lock(mutex_);
    if (idle_.size() == kMaxIdleBlocks) drop_oldest();
    idle_.push_back(block);
    idle_bytes_ += block.bytes;
    while (idle_bytes_ > limit_) drop_oldest();
  }

  void lower_limit(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    limit_ = std::min<size_t>(limit_, bytes);
    while (idle_bytes_ > limit_) drop_oldest();
  }

  HostPoolUsage usage() {
    const std::scoped_lock lock(mutex_);
    return {.idle_bytes = idle_bytes_, .limit_bytes = limit_};
  }

 private:
  uint8_t* map(size_t bytes) {
    const auto more = static_cast<int64_t>(bytes);
    uint8_t* const start = bytes < kCheckedFrom || could_hold(more, mapped_bytes_) ? map_block(bytes) : nullptr;
    if (start != nullptr) mapped_bytes_ += more;
    return start;
  }

  void unmap(Block block) {
    unmap_block(block);
    mapped_bytes_ -= static_cast<int64_t>(block.bytes);
  }

  void drop_oldest() {
    unmap(idle_.front());
    idle_bytes_ -= idle_.front().bytes;
    idle_.erase(idle_.begin());
  }

  std::atomic<size_t> limit_;
  std::atomic<int64_t> mapped_bytes_{0};  ///< In use or idle.
  std::mutex mutex_;
  std::vector<Block> idle_;  ///< Oldest first.
  size_t idle_bytes_ = 0;
};

/// Never destroyed, since arrays may be released while the process exits.
BlockPool& pool() {
  static BlockPool& instance = *new BlockPool;
  return instance;
}

void prefault(const std::stop_token& stop, const std::vector<size_t>& sizes) {
  const ForkGuard no_fork;
  std::vector<Block> blocks;  // All are held until the end, or equal sizes would be given the same block.
  size_t room = pool().usage().limit_bytes;
  try {
    blocks.reserve(sizes.size());
    for (const size_t size : sizes) {
      const size_t bytes = block_size(size);
      if (bytes > room || stop.stop_requested()) continue;
      room -= bytes;
      blocks.push_back({.start = pool().take(bytes), .bytes = bytes});
      unpoison(blocks.back().start, size);
      for (size_t at = 0; at < size && !stop.stop_requested(); at += kAliasPeriod) blocks.back().start[at] = 0;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the real allocation will report it.
  }
  for (const Block& block : blocks) pool().give(block);
}

}  // namespace

void* allocate_host(size_t bytes) {
  if (bytes < kPooledFrom) return allocate_small(bytes);
  if (bytes > kLargestRequest) throw std::bad_alloc();
  static std::atomic<size_t> next_offset{0};
  const ForkGuard no_fork;
  uint8_t* const block = pool().take(block_size(bytes));
  uint8_t* const memory = block + next_offset.fetch_add(kStagger, std::memory_order_relaxed) % kAliasPeriod;
  poison(block, block_size(bytes));
  unpoison(memory, bytes);
  return memory;
}

void release_host(void* memory, size_t bytes) noexcept {
  if (memory == nullptr) return;
  auto* address = static_cast<uint8_t*>(memory);
  if (bytes < kPooledFrom) {
    release_small(address);
    return;
  }
  const ForkGuard no_fork;
  pool().give({.start = address - past_boundary(address, kAliasPeriod), .bytes = block_size(bytes)});
}

HostPrefault::HostPrefault(std::vector<size_t> sizes) {
  std::erase_if(sizes, [](size_t bytes) { return bytes < kHugePage; });
  if (sizes.empty() || thread_count() == 1) return;
  try {
    thread_ = std::jthread(prefault, std::move(sizes));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the kernel will take the faults itself.
  }
}

void limit_host_pool(size_t idle_bytes) {
  const ForkGuard no_fork;
  pool().lower_limit(idle_bytes);
}

HostPoolUsage host_pool_usage() {
  const ForkGuard no_fork;
  return pool().usage();
}

}  // namespace thor
