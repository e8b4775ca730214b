#pragma once

#include <optional>
#include <vector>

#include "nest/nest.h"

// What a nest asks of memory, which is what decides its layout on a GPU.

namespace thor::cuda {

struct Access {
  kernel::ExprId load = kernel::kNoExpr;  ///< For a load.
  const kernel::Store* store = nullptr;   ///< For a store.
  kernel::Memory memory;
  DType dtype = DType::F32;
  kernel::Index index;
  double bytes = 0;          ///< Over the whole nest.
  bool is_major = false;     ///< About as large as the largest.
  bool is_streamed = false;  ///< It has about as many elements as the longest, so no cache is likely to hold it.
  std::optional<kernel::LoopId> fastest;  ///< The loop that takes the smallest steps through it.
  /// The accesses, in order of address, that together leave no gap between the steps of `fastest`: the channels of a
  /// pixel, say. They are positions in the list of accesses, and include this one. Empty if there is no such set.
  std::vector<size_t> bundle;
};

std::vector<Access> accesses_of(const kernel::Nest& nest);

/// The loops of reductions and stores inside a row, with repeats.
std::vector<kernel::LoopId> inner_loops(const kernel::Nest& nest);

bool has_scan(const kernel::Nest& nest);

/// Of `loops`, the one that is fastest for the most bytes, or else the longest.
kernel::LoopId most_contiguous(const kernel::Nest& nest, const std::vector<Access>& accesses,
                               const std::vector<kernel::LoopId>& loops);

/// The size, in additions, of the code that depends on any of `loops`.
int code_cost(const kernel::Nest& nest, kernel::LoopSet loops);

/// Whether every counter and index fits in an int32, with room for the idle threads that run past the end.
bool has_narrow_indices(const kernel::Nest& nest);

}  // namespace thor::cuda
