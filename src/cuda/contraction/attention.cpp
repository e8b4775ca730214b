#include "cuda/contraction/attention.h"

#include <algorithm>
#include <utility>

#include "cuda/backends/architecture.h"
#include "cuda/contraction/epilogue.h"
#include "cuda/contraction/operand.h"
#include "cuda/contraction/score.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::cuda {

using namespace kernel;

namespace {

constexpr int kCheckingThreads = 32;

/// Whether the result is rounded to halves before anything else uses it.
bool ends_in_halves(const Nest& nest, ExprId result) {
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    const bool rounds = expr.op == Op::Cast && is_half(expr.dtype);
    if (std::ranges::count(expr.operands, result) > 0 && !rounds) return false;
  }
  return std::ranges::count(nest.stores, result, &Store::value) == 0;
}

Math choose_math(const Nest& nest, const Attention& attention, int sm, const CompileOptions& options) {
  const Expressions& exprs = nest.exprs;
  const bool has_wide_product = attention.product && exprs[attention.product->sum].dtype == DType::F64;
  const Math math = math_for(has_wide_product ? DType::F64 : exprs[attention.result].dtype, sm, options);
  // Tensor cores take the weights as halves too, which a wider result would show.
  if (!ends_in_halves(nest, attention.result)) return math;
  std::vector operands = {attention.value};
  if (attention.product) operands.insert(operands.end(), {attention.product->left, attention.product->right});
  return in_halves(math, sm, exprs, operands);
}

Space key_space(const Attention& attention) { return {attention.batch, {attention.keys}, attention.product->summed}; }

/// The stage that leaves `count` verdicts on the keys, for each of the batch, at the start of the workspace.
Stage check_keys(const Nest& nest, const Attention& attention, Dim count, int sm, const CompileOptions& options) {
  const Expressions& exprs = nest.exprs;
  const Math computed{.element = exprs[attention.product->sum].dtype};
  const Operand key = make_operand("Key", nest, attention.product->right, key_space(attention), computed, options);
  return instantiate(sm, "band.cuh", "CheckKeys", {{to_string(computed.element)}, key.part},
                     {literal_argument(exprs.extent(attention.keys)),
                      literal_argument(extent_of(exprs, attention.product->summed)),
                      literal_argument(count),
                      {Argument::Kind::Workspace, 0}},
                     {.tasks = extent_of(exprs, attention.batch) * count, .block_size = kCheckingThreads});
}

}  // namespace

std::optional<Schedule> schedule_attention(const Nest& nest, Attention attention, int sm,
                                           const CompileOptions& options) {
  const Expressions& exprs = nest.exprs;
  std::optional<Contraction>& product = attention.product;
  if (product && !is_float(exprs[product->sum].dtype)) return std::nullopt;
  if (product) product->summed = ordered_for_operands(nest, product->right, product->left, product->summed);
  attention.features = ordered_for(exprs, nest.stores.front().index, attention.features);
  const Band band = find_band(exprs, attention);

  const Dim batches = extent_of(exprs, attention.batch);
  const Dim queries = extent_of(exprs, attention.queries);
  const Dim keys = exprs.extent(attention.keys);
  const Dim depth = product ? extent_of(exprs, product->summed) : 0;
  const Dim width = extent_of(exprs, attention.features);
  if (std::max({batches, queries, keys, depth * kCheckedKeys, width}) > kLongestAxis) return std::nullopt;

  const Math math = choose_math(nest, attention, sm, options);
  const int shared_bytes = architecture(sm).tuning().shared_bytes_per_block;
  const auto padded = [&](Dim length) {
    return padded_head(shared_bytes, math.arithmetic(), static_cast<int>(length));
  };
  const int tile_depth = product ? padded(depth) : 0;
  const int tile_width = padded(width);
  const Part score = make_score(nest, attention, band, math, options);
  const AttentionTile tile = attention_tile(shared_bytes, math.arithmetic(), tile_depth, tile_width, score.is_plain());
  const Dim blocks = batches * ceil_div(queries, tile.rows) * ceil_div(width, tile_width);
  if (blocks > kLongestAxis) return std::nullopt;

  Schedule schedule{.method = math.method()};
  const Dim verdicts = band.needs_finite_keys && product ? ceil_div(keys, kCheckedKeys) : 0;
  if (verdicts > 0) {
    schedule.stages.push_back(check_keys(nest, attention, verdicts, sm, options));
    schedule.workspace_bytes = batches * verdicts * size_of(DType::U32);
  }

  const auto operand = [&](std::string_view name, ExprId value, const Space& space) {
    return make_operand(name, nest, value, space, math, options).part;
  };
  const Part absent{"Absent", {literal_argument(0)}};
  const std::vector<Part> parts = {
      {math.type()},
      {format("{}, {}, {}", tile_depth, int{depth > tile_depth}, tile_width)},
      product ? operand("Query", product->left, {attention.batch, attention.queries, product->summed}) : absent,
      product ? operand("Key", product->right, key_space(attention)) : absent,
      operand("Value", attention.value, {attention.batch, attention.features, {attention.keys}}),
      score,
      make_filter(nest, attention, band, options),
      make_epilogue(nest, attention.result, {attention.batch, attention.queries, attention.features}, math, options)
          .part};
  std::vector<Argument> arguments = literal_arguments({batches, queries, keys, depth, width, band.begin.offset,
                                                       band.begin.slope, band.end.offset, band.end.slope, verdicts});
  arguments.push_back(verdicts > 0 ? Argument{Argument::Kind::Workspace, 0} : literal_argument(0));
  schedule.stages.push_back(
      instantiate(sm, "attention.cuh", "Attention", parts, std::move(arguments),
                  {.tasks = blocks, .block_size = tile.threads, .shared_bytes = tile.shared_bytes}));
  return schedule;
}

}  // namespace thor::cuda
