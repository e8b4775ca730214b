#include "cuda/runtime/memory_pool.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <new>
#include <ranges>
#include <set>
#include <stdexcept>
#include <utility>

#include "support/format.h"

namespace thor::cuda {
namespace {

/// Smaller device blocks are exactly as large as asked, so that memory checkers see a kernel that overruns one. The
/// driver hands them out cheaply, and too many idle ones are freed.
constexpr size_t kExactBytes = size_t{64} << 10;
constexpr size_t kMostIdleBlocks = 4096;
constexpr size_t kFinestStep = 512;
constexpr size_t kCoarsestStep = size_t{2} << 20;  // The driver's page.
/// Idle blocks of one size that are still busy may pile up to this many, or to a few if they are large.
constexpr size_t kMostBusyBlocks = 64;
constexpr size_t kFewBusyBlocks = 4;
constexpr size_t kManyBusyBytes = size_t{256} << 20;

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it copies without throwing.
};

/// Eight sizes to each power of two, so that shapes which differ a little share blocks.
size_t rounded(size_t bytes) {
  const size_t step = std::clamp(std::bit_floor(bytes) / 8, kFinestStep, kCoarsestStep);
  return (std::max<size_t>(bytes, 1) + step - 1) / step * step;
}

bool has_open_use(const Block& block) { return std::ranges::any_of(block.uses, &Use::is_open); }

void wait_for_users(const std::vector<Block>& blocks) {
  std::set<Gpu*> busy;
  for (const Block& block : blocks)
    for (const Use& use : block.uses) busy.insert(use.stream.gpu);
  for (Gpu* gpu : busy) {
    const ContextScope api = gpu->enter();
    api->check(api->synchronize_context(), "waiting for the GPU");
  }
}

}  // namespace

const Event& Use::ending() {
  if (!end) end = std::make_shared<Event>(stream, 0);
  return *end;
}

Block MemoryPool::take(size_t bytes, const Request& request) {
  const size_t size = is_exact(bytes) ? std::max<size_t>(bytes, 1) : rounded(bytes);
  const ContextScope api = gpu_.enter();
  std::optional<Block> block = reuse(size, request);
  if (!block && request.may_wait) block = reuse_after_waiting(size);
  if (!block && request.may_wait && is_exact(size) && usage().idle_blocks >= kMostIdleBlocks) empty(kExactBytes);
  if (!block) block = allocate(size);
  if (!block && request.may_wait) {
    empty();
    block = allocate(size);
  }
  if (!block) throw_out_of_memory(bytes);
  block->uses.clear();
  return std::move(*block);
}

void MemoryPool::give_back(Block block) noexcept {
  const size_t bytes = block.bytes;
  const std::lock_guard lock(mutex_);
  usage_.idle_bytes += bytes;
  ++usage_.idle_blocks;
  idle_.emplace_hint(idle_.lower_bound(bytes), bytes, std::move(block));
}

void MemoryPool::empty(size_t bytes) {
  if (usage().idle_bytes == 0) return;
  const ContextScope api = gpu_.enter();
  std::vector<Block> blocks;
  {
    const std::lock_guard lock(mutex_);
    while (!idle_.empty() && idle_.begin()->first < bytes)
      usage_.reserved_bytes -= blocks.emplace_back(remove(idle_.begin())).bytes;
  }
  wait_for_users(blocks);
  for (const Block& block : blocks)
    api->check(kind_ == Kind::Pinned ? api->free_pinned(block.address) : api->free(address_of(block.address)),
               "freeing memory");
}

MemoryPool::Usage MemoryPool::usage() {
  driver();  // A forked child may have inherited the lock.
  const std::lock_guard lock(mutex_);
  return usage_;
}

bool MemoryPool::is_exact(size_t bytes) const { return kind_ == Kind::Device && bytes < kExactBytes; }

std::pair<MemoryPool::Idle::iterator, MemoryPool::Idle::iterator> MemoryPool::close_in_size(size_t bytes) {
  return {idle_.lower_bound(bytes), idle_.upper_bound(is_exact(bytes) ? bytes : bytes + bytes / 4)};
}

std::optional<Block> MemoryPool::reuse(size_t bytes, const Request& request) {
  const std::lock_guard lock(mutex_);
  const auto [first, last] = close_in_size(bytes);
  const auto precedes = [&](const Use& use) { return use.stream == request.stream; };
  // The newest, so that a loop sees the same addresses again and its graphs need no update.
  for (auto place = first; place != last; ++place)
    if (std::ranges::all_of(place->second.uses, precedes)) return remove(place);

  // The oldest, whose work is the likeliest to be done. A stream that is busy with that is busy with the rest.
  std::vector<Stream> busy;
  const auto is_over = [&](Use& use) {
    if (precedes(use)) return true;
    if (use.is_open() || std::ranges::count(busy, use.stream) > 0) return false;
    const bool can_ask = use.end || request.may_wait || !use.stream.is_shut_out();
    if (can_ask && use.ending().is_done()) return true;
    busy.push_back(use.stream);
    return false;
  };
  for (auto place = last; place != first;)
    if (std::ranges::all_of((--place)->second.uses, is_over)) return remove(place);
  return std::nullopt;
}

/// Bounds the memory of a host that runs far ahead of its streams, or whose results other libraries use on theirs.
std::optional<Block> MemoryPool::reuse_after_waiting(size_t bytes) {
  std::vector<Block> blocks;
  {
    const std::lock_guard lock(mutex_);
    const auto [first, last] = close_in_size(bytes);
    const size_t busy = std::distance(first, last);
    if (busy < kMostBusyBlocks && (busy < kFewBusyBlocks || busy * bytes < kManyBusyBytes)) return std::nullopt;
    const auto oldest = std::prev(last);
    auto place = has_open_use(oldest->second) ? first : oldest;
    while (place != last) blocks.push_back(remove(place++));
  }
  if (has_open_use(blocks.back())) {
    wait_for_users(blocks);  // One wait for the whole GPU frees them all.
  } else {
    for (Use& use : blocks.back().uses) use.ending().synchronize();
  }
  for (const Block& block : blocks | std::views::drop(1)) give_back({block.address, block.bytes});
  return std::move(blocks.front());
}

Block MemoryPool::remove(Idle::iterator place) {
  usage_.idle_bytes -= place->first;
  --usage_.idle_blocks;
  return std::move(idle_.extract(place).mapped());
}

std::optional<Block> MemoryPool::allocate(size_t bytes) {
  const ContextScope api = gpu_.enter();
  const BesideCapture beside;
  void* pinned = nullptr;
  DeviceAddress on_device = 0;
  const Result result = kind_ == Kind::Pinned
                            ? api->allocate_pinned(&pinned, bytes, kHostMemoryPortable | kHostMemoryMapped)
                            : api->allocate(&on_device, bytes);
  if (result == Result::OutOfMemory) return std::nullopt;
  api->check(result, "allocating memory");
  const std::lock_guard lock(mutex_);
  usage_.reserved_bytes += bytes;
  return Block{kind_ == Kind::Pinned ? pinned : reinterpret_cast<void*>(on_device), bytes};
}

void MemoryPool::throw_out_of_memory(size_t bytes) {
  if (kind_ == Kind::Pinned) {
    throw OutOfMemory(format("{}: out of pinned host memory: {} bytes are needed, and Thor holds {} MiB. Pin less.",
                             gpu_.name(), bytes, usage().reserved_bytes >> 20));
  }
  size_t available = 0;
  size_t total = 0;
  driver().memory_info(&available, &total);
  throw OutOfMemory(
      format("{}: out of memory: {} bytes are needed, {} of {} MiB are free, and Thor holds {} MiB. Free other arrays "
             "or work in smaller batches.",
             gpu_.name(), bytes, available >> 20, total >> 20, usage().reserved_bytes >> 20));
}

}  // namespace thor::cuda
