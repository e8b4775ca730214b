#pragma once

#include <optional>
#include <vector>

#include "cpu/schedule/vectorization.h"

namespace thor::cpu {

/// A row loop that a task covers a block of.
struct TiledLoop {
  LoopId loop = 0;
  Dim block = 1;
  Dim least = 1;  ///< A shorter last block joins the one before.
  Dim count = 1;  ///< Of blocks.
};

/// How the rows of a nest divide into tasks: each takes one iteration of the `outer` loops and a block of the `tiled`.
struct Tiling {
  std::vector<LoopId> outer;
  std::vector<TiledLoop> tiled;  ///< At most two, outermost first; the vector row, if any, is last.
  Dim tasks = 1;
  bool is_transposing = false;  ///< Whether the vector loop is cut short, for the sake of the first tiled loop.

  std::vector<ExprId> streamed;  ///< Reductions or scans whose loop runs outside the tile's: see columns.cpp.
};

/// `step` is the lanes of the vector row's main loop.
Tiling choose_tiling(const Nest& nest, const Vectorization& vectorization, int step);

}  // namespace thor::cpu
