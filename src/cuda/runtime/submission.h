#pragma once

#include <memory>
#include <vector>

#include "cuda/runtime/buffer.h"

namespace thor::cuda {

/// Some work that is being queued on one stream. Whoever queues it first names each buffer that it reads or writes;
/// this makes the stream wait for other streams, and at its end records the work in those buffers.
///
/// On the default stream, with Thor's own device memory, it adds no call of the driver but entering the context.
class Submission {
 public:
  explicit Submission(Stream stream);
  ~Submission();
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  const Driver* operator->() const { return api_.operator->(); }
  Stream stream() const { return stream_; }
  bool is_captured() const { return capture_.id != 0; }

  void read(const std::shared_ptr<Buffer>& buffer) { use(buffer, false); }
  void write(const std::shared_ptr<Buffer>& buffer) { use(buffer, true); }

  /// Device memory, which this work writes.
  std::shared_ptr<Buffer> allocate(size_t bytes);
  /// Pinned host memory, which the host may write at once.
  std::shared_ptr<Buffer> allocate_pinned(size_t bytes);

 private:
  struct Access {
    std::shared_ptr<Buffer> buffer;
    bool writes;
  };

  void use(const std::shared_ptr<Buffer>& buffer, bool writes);
  void follow(Stream lender);
  std::shared_ptr<Buffer> take(MemoryPool& pool, size_t bytes, const MemoryPool::Request& request);
  std::shared_ptr<const Event> finish();
  void give_buffers_to_graph();

  Stream stream_;
  std::vector<Access> accesses_;  ///< Outlives the scope, since it may be the last to hold another library's memory.
  ContextScope api_;
  Capture capture_;
  std::vector<Stream> lenders_;  ///< Those that must wait for this work.
};

}  // namespace thor::cuda
