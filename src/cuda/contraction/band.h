#pragma once

#include <vector>

#include "nest/contraction.h"

namespace thor::cuda {

/// The keys that attention's masks may leave a query: those from `begin`, up to but not including `end`.
struct Band {
  /// `offset + slope * query`
  struct Edge {
    Dim offset = 0;
    Dim slope = 0;
  };
  Edge begin;
  Edge end;
  bool needs_finite_keys = false;
  /// The masks that keep exactly the keys between these edges, and so need no code of their own.
  std::vector<kernel::Mask> absorbed;
  /// The masks that have some other shape, and are cheap enough to try on a tile before loading it.
  std::vector<kernel::Mask> filters;
};

/// Leaves at most one loop in `attention.queries` if a mask depends on them, by moving the others to its batch.
Band find_band(const kernel::Expressions& exprs, kernel::Attention& attention);

}  // namespace thor::cuda
