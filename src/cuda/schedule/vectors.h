#pragma once

#include <optional>
#include <vector>

#include "cuda/schedule/accesses.h"

// How many consecutive iterations of a loop a thread takes, so that its accesses are wide.

namespace thor::cuda {

inline constexpr int kWidestAccessBytes = 16;

struct Vectors {
  int lanes = 1;
  /// Where a row starts in memory, for rows that do not start on a boundary. Vectors are then laid from the boundary
  /// before it: the first one begins `anchor % lanes` iterations early, and those lanes are idle.
  std::optional<kernel::Index> anchor;

  /// The iterations that vectors may have to cover in a loop of `extent`.
  Dim span(Dim extent) const { return anchor ? extent + lanes - 1 : extent; }
};

/// The most lanes for which every major access that moves with `loop` is aligned. If there is none, one lane, so that
/// neighbouring threads touch neighbouring elements.
int aligned_lanes(const kernel::Nest& nest, const std::vector<Access>& accesses, kernel::LoopId loop);

/// Likewise, but with an anchor if that gives more lanes.
Vectors choose_vectors(const kernel::Nest& nest, const std::vector<Access>& accesses, kernel::LoopId loop);

/// The largest power of two, up to 16, that divides `index` in the first lane of every vector along `loop`.
int known_factor(const kernel::Expressions& exprs, const kernel::Index& index, kernel::LoopId loop,
                 const Vectors& vectors);

}  // namespace thor::cuda
