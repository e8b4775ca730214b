#include "cuda/contraction/attention.h"

#include <algorithm>
#include <array>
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
constexpr int kMostProducts = 2;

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
  const bool has_wide_product = std::ranges::any_of(
      attention.products, [&](const Contraction& product) { return exprs[product.sum].dtype == DType::F64; });
  const Math math = math_for(has_wide_product ? DType::F64 : exprs[attention.result].dtype, sm, options);
  // Tensor cores take the weights as halves too, which a wider result would show.
  if (!ends_in_halves(nest, attention.result)) return math;
  std::vector operands = {attention.value};
  for (const Contraction& product : attention.products) operands.insert(operands.end(), {product.left, product.right});
  return in_halves(math, sm, exprs, operands);
}

Space key_space(const Attention& attention, const Contraction& product) {
  return {attention.batch, {attention.keys}, product.summed};
}

/// The stage that leaves `count` verdicts on the keys, for each of the batch, at the start of the workspace.
Stage check_keys(const Nest& nest, const Attention& attention, Dim count, int sm, const CompileOptions& options) {
  const Expressions& exprs = nest.exprs;
  const Contraction& product = attention.products[0];
  const Math computed{.element = exprs[product.sum].dtype};
  const Operand key = make_operand("Key", nest, product.right, key_space(attention, product), computed, options);
  return instantiate(sm, "band.cuh", "CheckKeys", {{to_string(computed.element)}, key.part},
                     {literal_argument(exprs.extent(attention.keys)),
                      literal_argument(extent_of(exprs, product.summed)),
                      literal_argument(count),
                      {Argument::Kind::Workspace, 0}},
                     {.tasks = extent_of(exprs, attention.batch) * count, .block_size = kCheckingThreads});
}

}  // namespace

std::optional<Schedule> schedule_attention(Nest nest, Attention attention, int sm, const CompileOptions& options) {
  const Expressions& exprs = nest.exprs;
  const auto products = static_cast<int>(attention.products.size());
  if (products > kMostProducts) return std::nullopt;
  const std::vector<Store> row_stores = take_row_stores(nest, attention);
  std::array<Dim, kMostProducts> depths{};
  for (int k = 0; k < products; ++k) {
    Contraction& product = attention.products[k];
    if (!is_float(exprs[product.sum].dtype)) return std::nullopt;
    product.summed = ordered_for_operands(nest, product.right, product.left, product.summed);
    depths[k] = extent_of(exprs, product.summed);
  }
  attention.features = ordered_for(exprs, nest.stores.front().index, attention.features);
  const Band band = find_band(exprs, attention);

  const Dim batches = extent_of(exprs, attention.batch);
  const Dim queries = extent_of(exprs, attention.queries);
  const Dim keys = exprs.extent(attention.keys);
  const Dim depth = std::ranges::max(depths);
  const Dim width = extent_of(exprs, attention.features);
  if (std::max({batches, queries, keys, depth * kCheckedKeys, width}) > kLongestAxis) return std::nullopt;

  const Math math = choose_math(nest, attention, sm, options);
  const int shared_bytes = architecture(sm).tuning().shared_bytes_per_block;
  const auto padded = [&](Dim length) {
    return padded_head(shared_bytes, math.arithmetic(), static_cast<int>(length));
  };
  const int tile_depth = products > 0 ? padded(depth) : 0;
  const int tile_width = padded(width);
  const Part score = make_score(nest, attention, band, math, options);
  const AttentionTile tile =
      attention_tile(shared_bytes, math.arithmetic(), products * tile_depth, tile_width, score.is_plain());
  const Dim blocks = batches * ceil_div(queries, tile.rows) * ceil_div(width, tile_width);
  if (blocks > kLongestAxis || tile.shared_bytes > shared_bytes) return std::nullopt;

  Schedule schedule{.method = math.method()};
  const Dim verdicts = band.needs_finite_keys && products > 0 ? ceil_div(keys, kCheckedKeys) : 0;
  if (verdicts > 0) {
    schedule.stages.push_back(check_keys(nest, attention, verdicts, sm, options));
    schedule.workspace_bytes = batches * verdicts * size_of(DType::U32);
  }

  const auto operand = [&](std::string_view name, ExprId value, const Space& space) {
    return make_operand(name, nest, value, space, math, options).part;
  };
  std::vector<Part> parts = {{math.type()}, {format("{}, {}, {}", tile_depth, int{depth > tile_depth}, tile_width)}};
  for (int k = 0; k < products; ++k) {
    const Contraction& product = attention.products[k];
    parts.push_back(
        operand(k == 0 ? "Query" : "OtherQuery", product.left, {attention.batch, attention.queries, product.summed}));
    parts.push_back(operand(k == 0 ? "Key" : "OtherKey", product.right, key_space(attention, product)));
  }
  for (int k = products; k < kMostProducts; ++k) parts.insert(parts.end(), 2, {"Absent", {literal_argument(0)}});
  const Space results{attention.batch, attention.queries, attention.features};
  parts.insert(parts.end(),
               {operand("Value", attention.value, {attention.batch, attention.features, {attention.keys}}), score,
                make_filter(nest, attention, band, options), make_rows(nest, attention, row_stores, math, options),
                make_epilogue(nest, attention.result, results, math, options).part});
  std::vector<Argument> arguments =
      literal_arguments({batches, queries, keys, depths[0], depths[1], width, band.begin.offset, band.begin.slope,
                         band.end.offset, band.end.slope, verdicts});
  arguments.push_back(verdicts > 0 ? Argument{Argument::Kind::Workspace, 0} : literal_argument(0));
  schedule.stages.push_back(
      instantiate(sm, "attention.cuh", "Attention", parts, std::move(arguments),
                  {.tasks = blocks, .block_size = tile.threads, .shared_bytes = tile.shared_bytes}));
  return schedule;
}

}  // namespace thor::cuda
