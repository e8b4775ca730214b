#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "cuda/runtime/stream.h"

namespace thor::cuda {

/// Work on some memory that may not have finished.
struct Use {
  Stream stream;  ///< It may have been destroyed since, unless it is the default one.
  /// Null on the default stream until someone needs it. Null on any other if the work is another library's.
  std::shared_ptr<const Event> end;
  bool writes = false;

  uint64_t capture_id() const { return end ? end->capture_id() : 0; }
  /// Whether only waiting for the whole GPU can show that it is over.
  bool is_open() const { return !end && !stream.is_default(); }
  /// Needs `!is_open()`.
  const Event& ending();
};

struct Block {
  void* address = nullptr;
  size_t bytes = 0;
  std::vector<Use> uses;
};

/// A cache of memory from the driver. A block comes back while work on it is still queued: the same stream may have it
/// again at once, with no call of the driver, and any other once that work is done.
class MemoryPool {
 public:
  enum class Kind : uint8_t { Device, Pinned };

  struct Request {
    std::optional<Stream> stream;  ///< Where the first use will be queued. With none, the block is free of all work.
    bool may_wait = true;          ///< False during a capture, which waiting for the whole GPU would spoil.
  };
  struct Usage {
    size_t reserved_bytes = 0;  ///< Taken from the driver.
    size_t idle_bytes = 0;      ///< The part of that which is in the cache.
    size_t idle_blocks = 0;
  };

  MemoryPool(Gpu& gpu, Kind kind) : gpu_(gpu), kind_(kind) {}

  /// Aligned to 256 bytes. If the driver has too little, this empties the cache and asks again before it throws
  /// `std::bad_alloc`.
  Block take(size_t bytes, const Request& request);
  /// Calls no driver, so it is safe on any thread, in a capture and at exit.
  void give_back(Block block) noexcept;
  /// Waits for the work on idle blocks of fewer than `bytes`, and frees them.
  void empty(size_t bytes = SIZE_MAX);
  /// Throws a `std::bad_alloc` that says who holds the memory.
  [[noreturn]] void throw_out_of_memory(size_t bytes);

  Gpu& gpu() const { return gpu_; }
  Kind kind() const { return kind_; }
  Usage usage();

 private:
  using Idle = std::multimap<size_t, Block>;

  bool is_exact(size_t bytes) const;
  std::pair<Idle::iterator, Idle::iterator> close_in_size(size_t bytes);
  std::optional<Block> reuse(size_t bytes, const Request& request);
  std::optional<Block> reuse_after_waiting(size_t bytes);
  Block remove(Idle::iterator place);
  std::optional<Block> allocate(size_t bytes);

  Gpu& gpu_;
  Kind kind_;
  std::mutex mutex_;
  Idle idle_;  ///< By size, and among equals the newest first.
  Usage usage_;
};

}  // namespace thor::cuda
