#include "cpu/contraction/product_tiling.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <utility>

#include "cpu/contraction/blocks.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

/// The packed block of the right operand stays in the second-level cache while the rows stream past it.
constexpr Dim kBlockBytes = 448 << 10;
/// One that needs no packing shares that cache with the next, which is fetched meanwhile.
constexpr Dim kReadyBlockBytes = 256 << 10;
constexpr Dim kDeepestBlock = 384;  // For elements of four bytes.
/// Bounds the partial sums, which wait in scratch memory between blocks of the depth.
constexpr Dim kTallestBlock = 1536;
constexpr Dim kWidestBlock = 1024;

/// A right operand is not packed for so few rows that each element is used only once or twice. It is then read a few
/// long lines at a time, which memory serves best.
constexpr Dim kFewRows = 16;
constexpr Dim kStreamedDepth = 16;
/// Nor if it is this small, or its lines are this close: packing would change little.
constexpr Dim kSmallOperandBytes = 32 << 10;
constexpr Dim kNarrowBytes = 256;

/// The depth is split until there are this many sizeable units, whatever the machine.
constexpr Dim kEnoughUnits = 16;
constexpr Dim kShallowestPart = 2048;

// In cycles.
constexpr double kInPlaceCost = 0.12;  // For each element that comes from beyond the second-level cache.
constexpr double kScatterCost = 2.5;   // For each result that is not stored with its neighbours.
constexpr double kRowCost = 12;        // To start the epilogue of one row.
constexpr double kRestartCost = 60;    // For the prefetcher to find a line that does not follow the last.
constexpr double kUnitCost = 60;

/// The size, a multiple of `granule`, of equal blocks that are no larger than `largest` allows.
Dim even_block(Dim extent, Dim largest, Dim granule) {
  const Dim granules = ceil_div(extent, granule);
  return ceil_div(granules, ceil_div(granules, std::max<Dim>(largest / granule, 1))) * granule;
}

double left_cost(const ProductTiling& tiling) {
  switch (tiling.left_packing) {
    case Packing::Lines: return tiling.left.cost_along_depth;
    case Packing::Panels: return tiling.left.cost_as_panel();
    case Packing::None:
    case Packing::Ready: break;
  }
  return kInPlaceCost;
}

double cycles_of_unit(const ProductTiling& tiling, Dim rows, Dim columns) {
  const RegisterTile tile = tiling.tile;
  const Dim vectors = ceil_div(columns, tile.lanes);
  const Dim spare = vectors % tile.vectors;
  const double across = static_cast<double>(vectors - spare) / tile.efficiency() +
                        static_cast<double>(spare) / RegisterTile{tile.rows, 1}.efficiency();
  const bool skips = tiling.right_packing == Packing::None && columns < tiling.columns();
  const double right_cost = copies(tiling.right_packing) ? tiling.right.cost_as_panel() : kInPlaceCost;
  const double each_step = static_cast<double>(round_up(rows, tile.rows)) * across / 2 +
                           static_cast<double>(rows) * left_cost(tiling) + static_cast<double>(columns) * right_cost +
                           (skips ? kRestartCost : 0);
  return each_step * static_cast<double>(tiling.depth_part) + static_cast<double>(rows) * kRowCost + kUnitCost;
}

void choose_packing(ProductTiling& tiling, int bytes) {
  const Operand& left = tiling.left;
  const Operand& right = tiling.right;
  const auto is_compact = [&](const Operand& operand) {
    return operand.side.size() * tiling.depth() * bytes <= kSmallOperandBytes ||
           std::abs(operand.depth_stride) * bytes <= kNarrowBytes;
  };
  if (!left.is_plain || !is_compact(left))
    tiling.left_packing = left.cost_along_depth <= left.cost_as_panel() ? Packing::Lines : Packing::Panels;
  const bool is_ready = right.panel_width == tiling.tile.width();
  const bool can_stay = right.is_plain && right.side_stride == 1 && !is_ready;
  const bool stays = can_stay && is_compact(right) && tiling.rows() <= 8 * kFewRows;
  const bool streams = can_stay && !stays && tiling.rows() <= kFewRows;
  if (!stays && !streams) tiling.right_packing = is_ready ? Packing::Ready : Packing::Panels;

  // Whole taps of whichever operand is packed tap by tap.
  const Dim left_granule = tiling.left_packing == Packing::Panels ? depth_granule(left.depth) : 1;
  const Dim granule = std::max(left_granule, depth_granule(right.depth));
  const Dim deepest = streams ? kStreamedDepth : kDeepestBlock * 4 / std::max(bytes, 4);
  tiling.depth_block =
      std::min(even_block(tiling.depth(), deepest, granule > 1 ? granule : tiling.tile.lanes), tiling.depth());
}

void split_depth(ProductTiling& tiling) {
  const Dim units = tiling.batch * ceil_div(tiling.rows(), 96) * ceil_div(tiling.columns(), 128);
  const Dim wanted = std::clamp<Dim>(tiling.depth() / kShallowestPart, 1, ceil_div(kEnoughUnits, units));
  const auto parts = static_cast<Dim>(std::bit_floor(static_cast<uint64_t>(wanted)));
  tiling.depth_part = round_up(ceil_div(tiling.depth(), parts), tiling.depth_block);
}

/// Picks the blocks of rows and columns with which `threads` finish soonest, and returns how soon.
double choose_blocks(ProductTiling& tiling, int bytes, int threads) {
  const RegisterTile tile = tiling.tile;
  const Dim room = tiling.right_packing == Packing::Ready ? kReadyBlockBytes : kBlockBytes;
  const Dim widest = std::min(room / (tiling.depth_block * bytes), kWidestBlock);
  const Dim row_granule = tiling.left_packing == Packing::Panels ? kLeftPanelRows : tile.rows;
  ProductTiling trial = tiling;
  std::optional<double> soonest;
  for (Dim width = std::max<Dim>(widest, tile.width()); width >= tile.width();
       width = trial.column_block - tile.width()) {
    trial.column_block = even_block(tiling.columns(), width, tile.width());
    for (Dim height = kTallestBlock; height >= row_granule; height = trial.row_block * 3 / 4) {
      trial.row_block = even_block(tiling.rows(), height, row_granule);
      const double unit = cycles_of_unit(trial, std::min(trial.row_block, tiling.rows()),
                                         std::min(trial.column_block, tiling.columns()));
      const Dim blocks = ceil_div(tiling.rows(), trial.row_block) * ceil_div(tiling.columns(), trial.column_block);
      // Threads never run quite level, which favours smaller units.
      const double rounds = static_cast<double>(ceil_div(blocks * tiling.batch * tiling.parts(), threads));
      const double time = unit * (rounds + (threads > 1 ? 0.1 : 0));
      if (soonest && time >= *soonest) continue;
      soonest = time;
      tiling.row_block = trial.row_block;
      tiling.column_block = trial.column_block;
      tiling.units_per_task = saturated(kTaskCycles / unit) + 1;
    }
  }
  return soonest.value_or(0);
}

double scatter_cycles(const kernel::Nest& nest, const ProductTiling& tiling) {
  const auto is_scattered = [&](const kernel::Store& store) {
    return nest.exprs.stride(store.index, tiling.product.right_only.back()) != 1;
  };
  return kScatterCost * static_cast<double>(nest.row_count() * std::ranges::count_if(nest.stores, is_scattered));
}

}  // namespace

Dim ProductTiling::parts() const { return ceil_div(depth(), depth_part); }

Dim ProductTiling::units() const {
  return batch * parts() * ceil_div(rows(), row_block) * ceil_div(columns(), column_block);
}

ProductTiling tile_product(const kernel::Nest& nest, const kernel::Contraction& product, Isa isa, int threads) {
  const kernel::Expressions& exprs = nest.exprs;
  const DType dtype = exprs[product.sum].dtype;
  const std::vector<RegisterTile> tiles = register_tiles(isa, dtype);
  std::optional<ProductTiling> best;
  for (const kernel::Contraction& oriented : {product, product.swapped()}) {
    const Operand left(exprs, oriented.left, oriented.left_only, oriented.summed, tiles[0].lanes);
    const Operand right(exprs, oriented.right, oriented.right_only, oriented.summed, tiles[0].lanes);
    for (const RegisterTile tile : tiles) {
      if (tile.vectors > ceil_div(right.side.size(), tile.lanes)) continue;
      ProductTiling tiling{oriented, left, right, tile};
      tiling.batch = exprs.iterations(kernel::loop_set(product.batch));
      choose_packing(tiling, size_of(dtype));
      split_depth(tiling);
      tiling.cycles = choose_blocks(tiling, size_of(dtype), 1) + scatter_cycles(nest, tiling);
      // A later tile must win clearly, so that similar shapes share a kernel.
      if (!best || tiling.cycles < 0.96 * best->cycles) best = std::move(tiling);
    }
  }
  ProductTiling chosen =
      std::move(best).value();  // NOLINT(bugprone-unchecked-optional-access): one vector always fits.
  if (chosen.cycles > kParallelCycles) choose_blocks(chosen, size_of(dtype), threads);
  return chosen;
}

}  // namespace thor::cpu
