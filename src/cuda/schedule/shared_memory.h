#pragma once

#include <map>
#include <tuple>

#include "kernel/builder.h"

namespace thor::cuda {

/// A kernel's shared arrays. A block runs only one of the kernel's sections, so they all use the same ones.
class SharedMemory {
 public:
  explicit SharedMemory(kernel::Builder& builder) : builder_(builder) {}

  /// An array of up to 512 elements to pass values through; its user ends with a barrier. With one of each dtype and
  /// every tile, a kernel stays within the 48 KiB that need no opting in.
  kernel::Value mailbox(DType dtype, int count) { return array(dtype, count, -1); }

  /// A section's `ordinal`th tile, or nothing if there is no more room.
  kernel::Value tile(DType dtype, int count, int ordinal) {
    if (!arrays_.contains({dtype, count, ordinal})) {
      if (tile_bytes_ + count * size_of(dtype) > kMaxTileBytes) return {};
      tile_bytes_ += count * size_of(dtype);
    }
    return array(dtype, count, ordinal);
  }

 private:
  static constexpr int kMaxTileBytes = 20 * 1024;

  kernel::Value array(DType dtype, int count, int ordinal) {
    kernel::Value& known = arrays_[{dtype, count, ordinal}];
    if (!known) known = builder_.shared(dtype, count);
    return known;
  }

  kernel::Builder& builder_;
  std::map<std::tuple<DType, int, int>, kernel::Value> arrays_;
  int tile_bytes_ = 0;
};

}  // namespace thor::cuda
