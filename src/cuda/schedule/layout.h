#pragma once

#include <variant>
#include <vector>

#include "nest/nest.h"

// How a nest is spread over threads. A layout affects speed and the order of sums, never legality, and depends on
// shapes alone, so results do not vary from run to run.

namespace thor::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kUsualBlockSize = 256;
inline constexpr int kTileSize = 32;

/// No inner loops. Neighbouring threads take neighbouring groups of `lanes` elements, `steps` times each.
struct MapLayout {
  int lanes = 1;
  int steps = 1;
};

/// No inner loops, but some loads run across the stores. Each block takes a square tile, and turns those loads in
/// shared memory.
struct TileLayout {
  kernel::LoopId load_loop = 0;  ///< The row along which `staged` are contiguous; stores run along the last row.
  std::vector<kernel::ExprId> staged;
};

/// Inner loops. A team of threads shares each row, and takes turns at the iterations of its loops.
struct RowLayout {
  std::vector<kernel::LoopId> rows;  ///< Neighbouring teams differ in the last.
  int row_lanes = 1;                 ///< Neighbouring rows that one thread takes. Only for teams of one.
  int team_size = 1;                 ///< A power of two.
  /// Whether neighbouring threads belong to different teams, which suits rows that are strided in memory.
  bool interleaved = false;
  kernel::LoopId main_loop = 0;  ///< The loop that the team is sized for. Every member runs the loops around it.
  /// If positive, this many turns cover `main_loop`. They are written out, so a row stays in registers between passes.
  int resident_steps = 0;
};

struct Layout {
  std::variant<MapLayout, TileLayout, RowLayout> kind;
  int block_size = kUsualBlockSize;
  Dim blocks = 0;
};

/// A nest that shares its kernel with others must keep the usual block size.
Layout choose_layout(const kernel::Nest& nest, bool shares_kernel);

/// The iterations of a loop to write out side by side, so that their loads overlap.
int overlapped_steps(const kernel::Nest& nest, kernel::LoopId loop, int lanes);

}  // namespace thor::cuda
