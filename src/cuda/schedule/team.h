#pragma once

#include <vector>

#include "cuda/schedule/layout.h"
#include "cuda/schedule/shared_memory.h"
#include "nest/accumulator.h"

namespace thor::cuda {

/// The threads that share a row, and what they do together. Every thread of the block must reach `reduce` and `scan`.
class Team {
 public:
  /// A team's threads are neighbours, unless teams are `interleaved`. `RowLayout` says which sizes there are.
  Team(kernel::Builder& builder, SharedMemory& shared, int size, int block_size, bool interleaved);

  kernel::Value size() const;    ///< These three are int32.
  kernel::Value member() const;  ///< This thread's place in its team.
  kernel::Value number() const;  ///< Its team's place in the block.

  /// Merges the members' scalars in a fixed order, and gives every member the same result.
  kernel::Partial reduce(Reduction reduction, kernel::Partial partial) const;

  struct Prefix {
    kernel::Value before;  ///< Of the members before this one.
    kernel::Value total;
  };
  /// For a team of neighbours.
  Prefix scan(Reduction reduction, kernel::Value value) const;

 private:
  kernel::Value integer(int value) const { return builder_.integer(value, DType::I32); }
  kernel::Value quotient(kernel::Value value, int divisor) const;
  kernel::Value remainder(kernel::Value value, int divisor) const;

  kernel::Partial reduce_in_warp(Reduction reduction, kernel::Partial partial, int first_mask, int end_mask) const;
  kernel::Partial reduce_interleaved_warps(Reduction reduction, kernel::Partial partial) const;
  Prefix scan_in_warp(Reduction reduction, kernel::Value value, int width) const;
  kernel::Value from_each_warp(kernel::Value value, Scalar nothing) const;
  bool is_block() const { return spacing_ == 1 && size_ > kWarpSize; }
  std::vector<kernel::Value> from_each_turn(kernel::Value value, int period) const;

  kernel::Builder& builder_;
  SharedMemory& shared_;
  int size_;
  int block_size_;
  int spacing_;  ///< Between the thread ids of a team's members.
  kernel::Value thread_;
};

}  // namespace thor::cuda
