#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "../../../kernels/common/tuning.h"
#include "cuda/schedule/vectors.h"

// How a nest is spread over threads. A layout affects speed and the order of sums, never legality, and depends on
// shapes alone, so results do not vary from run to run.

namespace thor::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kUsualBlockSize = 256;

/// No inner loops. Neighbouring threads take neighbouring vectors, `steps` times each.
struct MapLayout {
  Vectors vectors;
  int steps = 1;
};

/// No inner loops, but some accesses run across the first store. Each block takes a tile, and turns those accesses in
/// shared memory.
struct TileLayout {
  struct Side {
    kernel::LoopId loop = 0;
    int size = 1;   ///< A power of two.
    int lanes = 1;  ///< When neighbouring threads move along this side.
    int strip = 1;  ///< How far they then go before they turn to the next line.
  };
  Side along;                  ///< The last row, which the first store runs along.
  Side across;                 ///< The row that the `turned` accesses run along.
  std::vector<size_t> turned;  ///< Positions among the nest's accesses.
};

/// Inner loops. A team of threads shares each row, and takes turns at the iterations of its loops.
struct RowLayout {
  std::vector<kernel::LoopId> rows;  ///< Neighbouring teams differ in the last.
  int row_lanes = 1;                 ///< Neighbouring rows that one thread takes. Only for teams of one.
  /// A power of two, unless the team is more than a warp of neighbours. It is then the whole block, of any number of
  /// warps, and its size is not compiled in.
  int team_size = 1;
  /// Whether neighbouring threads belong to different teams, which suits rows that are strided in memory.
  bool interleaved = false;
  kernel::LoopId main_loop = 0;  ///< The loop that the team is sized for. Every member runs the loops around it.
  /// If positive, this many turns cover `main_loop`. They are written out, so a row stays in registers between passes.
  int resident_steps = 0;
};

struct Layout {
  std::variant<MapLayout, TileLayout, RowLayout> kind;
  Dim blocks = 0;
  int block_size = kUsualBlockSize;
  int max_block_size = kUsualBlockSize;  ///< Among the shapes that share the kernel.
};

/// A nest that shares its kernel with others must keep the usual block size.
Layout choose_layout(const kernel::Nest& nest, const Tuning& tuning, bool shares_kernel);

/// For a nest with no inner loops, if it gains from tiles.
std::optional<Layout> tile_layout(const kernel::Nest& nest, const std::vector<Access>& accesses, const Tuning& tuning);

/// The turns at a loop to write out side by side, so that a thread has `bytes` of loads in flight.
int overlapped_steps(const kernel::Nest& nest, const std::vector<Access>& accesses, kernel::LoopId loop, int lanes,
                     int bytes);

/// The least power of two that reaches `wanted`, or else `most`.
int power_of_two(Dim wanted, int most);

}  // namespace thor::cuda
