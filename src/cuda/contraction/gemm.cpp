#include "cuda/contraction/gemm.h"

#include <algorithm>

#include "cuda/backends/architecture.h"
#include "cuda/contraction/epilogue.h"
#include "cuda/contraction/operand.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// A split pays for its partial sums and for filling the pipeline only if it has this many terms.
constexpr Dim kShortestSplit = 256;
/// What a thread can spare, beside the sums of a large tile, for the addresses and elements of its loads.
constexpr int kSpareRegisters = 32;

/// Threads store along the columns, so those should be the loops along which the result is contiguous. Each operand
/// then orders the loops that are left so that its own loads are.
Contraction arranged(const Nest& nest, Contraction product) {
  const Expressions& exprs = nest.exprs;
  const Index& result = nest.stores.front().index;
  Axis own = product.left_only;
  own.insert(own.end(), product.right_only.begin(), product.right_only.end());
  if (!own.empty() && contains(loop_set(product.left_only), ordered_for(exprs, result, own).back()))
    product = product.swapped();
  product.right_only = ordered_for(exprs, result, product.right_only);
  product.left_only = ordered_for(exprs, main_index(nest, product.left), product.left_only);
  product.summed = ordered_for_operands(nest, product.left, product.right, product.summed);
  return product;
}

struct Extents {
  Dim batches, rows, columns, depth;

  Dim tiles(const GemmTile& tile) const {
    return batches * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns);
  }
};

int registers_to_load(const Operand& operand, int lines, const GemmTile& tile, const Math& math) {
  const int accesses = lines * tile.depth / (tile.threads * operand.lanes);
  return accesses *
         (1 + (operand.is_copied ? 0 : static_cast<int>(ceil_div(operand.lanes * size_of(math.element), 4))));
}

/// Large tiles read each operand fewer times, if there are enough of them and they are not mostly padding.
bool suits(const GemmTile& large, const Extents& extents, const Tuning& tuning) {
  return 2 * extents.rows > large.rows && 2 * extents.columns > large.columns &&
         extents.tiles(large) >= tuning.multiprocessors;
}

/// The terms that one block sums: all of them, unless there are too few tiles to fill the GPU.
Dim split_depth(const GemmTile& tile, const Extents& extents, const Tuning& tuning) {
  const Dim splits = std::min(2 * tuning.multiprocessors / extents.tiles(tile), extents.depth / kShortestSplit);
  return round_up(ceil_div(extents.depth, std::max<Dim>(splits, 1)), tile.depth);
}

}  // namespace

std::optional<Schedule> schedule_gemm(const Nest& nest, const Contraction& contraction, int sm,
                                      const CompileOptions& options) {
  const Expressions& exprs = nest.exprs;
  const Tuning& tuning = architecture(sm).tuning();
  const Contraction product = arranged(nest, contraction);
  const Extents extents{extent_of(exprs, product.batch), extent_of(exprs, product.left_only),
                        extent_of(exprs, product.right_only), extent_of(exprs, product.summed)};
  const Math math =
      in_halves(math_for(exprs[product.sum].dtype, sm, options), sm, exprs, {product.left, product.right});
  const GemmTile small = gemm_tile(tuning.shared_bytes_per_block, math.arithmetic(), false);
  const GemmTile large = gemm_tile(tuning.shared_bytes_per_block, math.arithmetic(), true);
  if (std::max({extents.rows, extents.columns, extents.depth, extents.tiles(small)}) > kLongestAxis)
    return std::nullopt;

  const Operand left =
      make_operand("Left", nest, product.left, {product.batch, product.left_only, product.summed}, math, options);
  const Operand right =
      make_operand("Right", nest, product.right, {product.batch, product.right_only, product.summed}, math, options);
  const Epilogue epilogue =
      make_epilogue(nest, product.sum, {product.batch, product.left_only, product.right_only}, math, options);

  const int registers =
      registers_to_load(left, large.rows, large, math) + registers_to_load(right, large.columns, large, math);
  const bool is_large = suits(large, extents, tuning) && registers <= kSpareRegisters;
  const GemmTile& tile = is_large ? large : small;
  const Dim depth = is_large ? extents.depth : split_depth(tile, extents, tuning);
  const Dim splits = ceil_div(extents.depth, depth);
  std::vector<Argument> shape =
      literal_arguments({extents.batches, extents.rows, extents.columns, extents.depth, splits, depth});
  shape.push_back(splits > 1 ? Argument{Argument::Kind::Workspace, 0} : literal_argument(0));
  const auto multiply = [&](const Epilogue& last) {
    return instantiate(
        sm, "gemm.cuh", "Gemm", {{math.type()}, {to_string(int{is_large})}, left.part, right.part, last.part}, shape,
        {.tasks = extents.tiles(tile) * splits, .block_size = tile.threads, .shared_bytes = tile.shared_bytes});
  };
  if (splits == 1) return Schedule{.stages = {multiply(epilogue)}, .method = math.method()};

  // The epilogue runs in the second stage, so the first can be a precompiled kernel whatever is fused.
  const Epilogue idle = idle_epilogue(math);
  const Dim sums = extents.batches * extents.rows * extents.columns;
  const Launch launch{.tasks = ceil_div(sums / epilogue.lanes, kCombiningThreads), .block_size = kCombiningThreads};
  return Schedule{
      .stages = {multiply(extents.columns % idle.lanes == 0 ? idle : epilogue),
                 instantiate(sm, "gemm.cuh", "CombineSplits", {{to_string(math.sum())}, epilogue.part}, shape, launch)},
      .workspace_bytes = splits * sums * size_of(math.sum()),
      .method = format("{}, {} splits", math.method(), splits)};
}

}  // namespace thor::cuda
