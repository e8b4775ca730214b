#include "cuda/runtime/buffer.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <new>
#include <utility>

namespace thor::cuda {
namespace {

/// Beyond this many, a buffer that short-lived streams keep reading forgets the uses that are over.
constexpr size_t kManyUses = 16;

struct Retired {
  std::shared_ptr<void> object;
  std::vector<Use> uses;
};

struct RetiredList {
  std::mutex mutex;
  std::list<Retired> entries;
  std::atomic<bool> is_empty{true};
};

RetiredList& retired() {
  static auto& list = *new RetiredList;  // Never destroyed: deleters may run after static destructors.
  return list;
}

bool is_captured(const Use& use) { return use.capture_id() != 0; }

}  // namespace

Buffer::Buffer(MemoryPool& pool, Block block) : gpu_(pool.gpu()), pool_(&pool), block_(std::move(block)) {}

Buffer::Buffer(Gpu& gpu, std::shared_ptr<void> owner, std::optional<Lender> lender)
    : gpu_(gpu), owner_(std::move(owner)), lender_(lender) {}

Buffer::~Buffer() {
  if (is_forked()) {
    retire(std::move(owner_), {});
    return;
  }
  std::erase_if(block_.uses, is_captured);  // A graph holds its buffers, so these graphs are gone.
  if (pool_ != nullptr) {
    for (const Stream stream : consumers_) block_.uses.push_back({.stream = stream});
    pool_->give_back(std::move(block_));
  } else if (!block_.uses.empty()) {
    retire(std::move(owner_), std::move(block_.uses));
  }
}

void Buffer::order_before(Stream stream, uint64_t capture_id, bool writes) {
  const std::lock_guard lock(mutex_);
  for (Use& use : block_.uses) {
    if (use.stream == stream || !(writes || use.writes) || use.is_open()) continue;
    // The caller orders a graph's replays.
    if (is_captured(use) && use.capture_id() != capture_id) continue;
    // A write replaces the uses before it, so a stream that has a use has already waited for the last write.
    const auto follows = [&](const Use& other) {
      return other.stream == stream && other.capture_id() == use.capture_id();
    };
    if (!writes && std::ranges::any_of(block_.uses, follows)) continue;
    if (capture_id != 0 && !use.end && use.stream.is_shut_out()) continue;
    stream.wait(use.ending(), capture_id);
  }
}

void Buffer::add_use(Use use) {
  const std::lock_guard lock(mutex_);
  for (const Use& old : block_.uses) {  // Two threads may queue on one stream, and come here in the other order.
    const bool is_alike = old.stream == use.stream && old.capture_id() == use.capture_id() && old.end && use.end;
    if (is_alike && old.end->is_after(*use.end)) use.end = old.end;
  }
  std::erase_if(block_.uses, [&](const Use& old) {
    if (old.capture_id() != use.capture_id()) return is_captured(old) && is_captured(use);
    return use.writes || (old.stream == use.stream && !old.writes);
  });
  if (block_.uses.size() >= kManyUses)
    std::erase_if(block_.uses, [](const Use& old) { return old.end && !is_captured(old) && old.end->is_done(); });
  block_.uses.push_back(std::move(use));
}

void Buffer::synchronize() {
  const ContextScope api = gpu_.enter();
  const std::lock_guard lock(mutex_);
  for (Use& use : block_.uses)
    if (!is_captured(use) && !use.is_open()) use.ending().synchronize();
  std::erase_if(block_.uses, [](const Use& use) { return !is_captured(use); });
}

void Buffer::hand_over(Stream stream) {
  add_consumer(stream);
  std::unique_lock lock(mutex_);
  if (std::ranges::all_of(block_.uses, [&](const Use& use) { return use.stream == stream; })) return;
  lock.unlock();
  const ContextScope api = gpu_.enter();
  order_before(stream, stream.capture().id, true);
}

void Buffer::hand_over_unordered() { add_consumer({.gpu = &gpu_}); }  // No stream has a null handle.

void Buffer::add_consumer(Stream stream) {
  driver();  // A forked child may have inherited the lock.
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(consumers_, stream) == 0) consumers_.push_back(stream);
}

void retire(std::shared_ptr<void> object, std::vector<Use> uses) noexcept {
  if (is_forked()) {
    new (std::nothrow) auto(std::move(object));  // Leaked, since its deleter may call the driver.
    return;
  }
  RetiredList& list = retired();
  const std::lock_guard lock(list.mutex);
  list.entries.push_back({std::move(object), std::move(uses)});
  list.is_empty = false;
}

void release_retired() {
  RetiredList& list = retired();
  if (list.is_empty || is_forked()) return;
  // The driver's own thread retires what graphs held, so the lock is not held while the driver is called.
  std::list<Retired> waiting;
  {
    const std::lock_guard lock(list.mutex);
    waiting.swap(list.entries);
    list.is_empty = true;
  }
  std::vector<Stream> busy;
  const auto is_over = [&](const Use& use) {
    if (std::ranges::count(busy, use.stream) > 0) return false;
    if (!use.end || use.end->is_done()) return true;
    busy.push_back(use.stream);
    return false;
  };
  waiting.remove_if([&](const Retired& entry) { return std::ranges::all_of(entry.uses, is_over); });
  const std::lock_guard lock(list.mutex);
  list.entries.splice(list.entries.begin(), waiting);
  list.is_empty = list.entries.empty();
}

}  // namespace thor::cuda
