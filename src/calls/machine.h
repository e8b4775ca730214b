#pragma once

#include <cstddef>
#include <memory>

#include "runtime/steps.h"

namespace thor::calls {

/// What a call needs of the device that it runs on. On a GPU, everything but `wait` only queues work.
class Machine {
 public:
  static std::unique_ptr<const Machine> of(Device& device);
  virtual ~Machine() = default;

  virtual void run(const Steps& steps, const Frame& frame, StreamHandle stream) const = 0;
  virtual void copy(void* to, const void* from, size_t bytes, StreamHandle stream) const = 0;
  virtual void download(void* host, const void* from, size_t bytes, StreamHandle stream) const = 0;
  virtual void upload(void* to, const void* host, size_t bytes, StreamHandle stream) const = 0;
  /// Throws the `IndexError` of the work that it waited for, so that nothing is decided by what that work left.
  virtual void wait(const Status& status, StreamHandle stream) const = 0;

  /// Waits for a 0-d bool.
  bool is_true(const void* predicate, const Status& status, StreamHandle stream) const;
};

}  // namespace thor::calls
