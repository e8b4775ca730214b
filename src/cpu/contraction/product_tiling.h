#pragma once

#include "cpu/contraction/microkernel.h"
#include "cpu/contraction/operand.h"
#include "nest/contraction.h"

namespace thor::cpu {

/// How an operand reaches the microkernel.
enum class Packing : uint8_t {
  None,
  Lines,
  Panels,
  Ready,  ///< It lies in memory as panels already.
};

constexpr bool copies(Packing packing) { return packing == Packing::Lines || packing == Packing::Panels; }

/// How a contraction divides into blocks. A unit of work is one block of rows by one of columns, over one part of the
/// depth. Only the rows and columns depend on the number of threads, and they do not change the order of any sum.
struct ProductTiling {
  kernel::Contraction product;  ///< The microkernel's rows are `left_only`, and its lanes run along `right_only`.
  Operand left;
  Operand right;
  RegisterTile tile;
  Packing left_packing = Packing::None;
  Packing right_packing = Packing::None;

  Dim batch = 1;
  Dim row_block = 1;     ///< A multiple of the tile's rows.
  Dim column_block = 1;  ///< A multiple of its width.
  Dim depth_block = 1;   ///< What the microkernel sums in one go.
  Dim depth_part = 1;    ///< A multiple of that. If there are several parts, a second stage adds them up.
  Dim units_per_task = 1;
  double cycles = 0;  ///< An estimate, for one thread.

  Dim rows() const { return left.side.size(); }
  Dim columns() const { return right.side.size(); }
  Dim depth() const { return left.depth.size(); }
  Dim parts() const;
  Dim units() const;
};

/// Rows of the left operand that are packed together as a panel: a multiple of every tile's rows and lanes.
inline constexpr int kLeftPanelRows = 48;

/// The work that hides the cost of handing out a task.
inline constexpr double kTaskCycles = 20'000;
/// The work that repays waking the other threads.
inline constexpr double kParallelCycles = 30'000;

/// For a `product` that has rows, columns and a depth.
ProductTiling tile_product(const kernel::Nest& nest, const kernel::Contraction& product, Isa isa, int threads);

}  // namespace thor::cpu
