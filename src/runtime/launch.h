#pragma once

#include <cstdint>
#include <vector>

#include "kernel/kernel.h"

namespace thor {

using BufferId = int32_t;

/// What fills one 8-byte parameter slot of a kernel.
struct Argument {
  enum class Kind : uint8_t {
    Literal,  ///< `value` is the bits: an extent, a stride or a constant.
    Buffer,   ///< `value` is a `BufferId`: the address of its element at index zero.
    Scalar,   ///< `value` is the `BufferId` of an input passed by value: its contents.
    Status,   ///< The address of three int64, zero at first, where `Fault` records a bad index.
  };
  Kind kind = Kind::Literal;
  int64_t value = 0;
};

struct Launch {
  int64_t tasks = 1;          ///< CPU: independent pieces of work. GPU: blocks.
  int block_size = 1;         ///< GPU: threads in a block.
  int64_t scratch_bytes = 0;  ///< CPU: memory that each thread needs.
  bool parallel = false;      ///< CPU: whether the work repays waking other threads.
};

/// A kernel, which many shapes share, with the values that fit it to one.
struct ScheduledKernel {
  kernel::Kernel kernel;
  std::vector<Argument> arguments;
  Launch launch;
};

}  // namespace thor
