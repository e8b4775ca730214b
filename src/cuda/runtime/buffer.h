#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cuda/runtime/memory_pool.h"

namespace thor::cuda {

/// The stream on which another library is working on its array. Thor's work goes between that library's earlier and
/// later work.
struct Lender {
  Stream stream;
  bool frees_in_order = false;  ///< If so, Thor need not hold the memory until its work is done.
};

/// Memory that a GPU works on, and a record of that work. The record orders streams against each other, and keeps the
/// memory until the work is done. Destroying a buffer calls no driver.
class Buffer {
 public:
  Buffer(MemoryPool& pool, Block block);
  /// Another library's memory, which lives as long as `owner`.
  Buffer(Gpu& gpu, std::shared_ptr<void> owner, std::optional<Lender> lender);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Gpu& gpu() const { return gpu_; }
  std::byte* data() const { return static_cast<std::byte*>(block_.address); }  ///< Null for another library's.
  const std::optional<Lender>& lender() const { return lender_; }
  bool is_foreign() const { return pool_ == nullptr; }
  /// Whether the host will ask if work on it is done, which is worth an event even on the default stream.
  bool is_watched() const { return is_foreign() || pool_->kind() == MemoryPool::Kind::Pinned; }

  /// Makes `stream` wait for the work on other streams that a read, or a write, must follow.
  void order_before(Stream stream, uint64_t capture_id, bool writes);
  void add_use(Use use);
  /// Blocks this thread until all work on it is done.
  void synchronize();

  /// Makes `stream` wait for all work on it. Another library may then work on it there, until it is destroyed.
  void hand_over(Stream stream);
  /// Another library may work on it in any stream, and orders that work itself.
  void hand_over_unordered();

 private:
  void add_consumer(Stream stream);

  Gpu& gpu_;
  MemoryPool* pool_ = nullptr;
  std::shared_ptr<void> owner_;
  std::optional<Lender> lender_;
  std::mutex mutex_;
  Block block_;
  std::vector<Stream> consumers_;
};

/// Keeps `object` until `uses` are done, and at least until the next `release_retired`. Calls no driver.
void retire(std::shared_ptr<void> object, std::vector<Use> uses) noexcept;
/// Runs other libraries' deleters, so it must be called outside any `ContextScope`.
void release_retired();

}  // namespace thor::cuda
