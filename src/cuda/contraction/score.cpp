#include "cuda/contraction/score.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "cuda/contraction/fused_part.h"

namespace thor::cuda {

using namespace kernel;

namespace {

std::optional<double> constant_of(const Expr& expr) {
  if (expr.kind != ExprKind::Literal && expr.kind != ExprKind::Uniform) return std::nullopt;
  return expr.scalar().to_double();
}

/// The factor by which `id` is a multiple of `product` inside the band. Such a score is computed at the precision of
/// the sums, so it may skip the formula's roundings, but none to fewer bits than the operands have.
std::optional<double> factor_of(const Expressions& exprs, ExprId id, ExprId product, const Band& band,
                                const Math& math) {
  double factor = 1;
  while (id != product) {
    const Expr& expr = exprs[id];
    if (expr.kind != ExprKind::Elementwise || !is_float(expr.dtype) || size_of(expr.dtype) < size_of(math.element))
      return std::nullopt;
    const auto constant = [&](int operand) { return constant_of(exprs[expr.operands[operand]]); };
    const auto mask = std::ranges::find(band.absorbed, expr.operands[0], &Mask::condition);
    if (expr.op == Op::Cast) {
      id = expr.operands[0];
    } else if (expr.op == Op::Where && mask != band.absorbed.end()) {
      id = expr.operands[mask->keeps ? 1 : 2];
    } else if (expr.op == Op::Divide && constant(1)) {
      factor /= *constant(1);
      id = expr.operands[0];
    } else if (expr.op == Op::Multiply && (constant(0) || constant(1))) {
      const int scale = constant(1) ? 1 : 0;
      factor *= *constant(scale);
      id = expr.operands[1 - scale];
    } else {
      return std::nullopt;
    }
  }
  return std::isnormal(static_cast<float>(factor)) ? std::optional(factor) : std::nullopt;
}

Space score_space(const Attention& attention) { return {attention.batch, attention.queries, {attention.keys}}; }

}  // namespace

Part make_score(const Nest& nest, const Attention& attention, const Band& band, const Math& math,
                const CompileOptions& options) {
  const std::vector<Contraction>& products = attention.products;
  if (attention.has_softmax() && products.size() == 1) {
    if (const std::optional<double> factor = factor_of(nest.exprs, attention.score, products[0].sum, band, math))
      return {"Scaled", {literal_argument(static_cast<int64_t>(Scalar::from_double(DType::F64, *factor).bits))}};
  }
  FusedPart part(nest, options, score_space(attention), 0, 1);
  for (int k = 0; k < std::ssize(products); ++k) part.receive(products[k].sum, math.sum(), k);
  for (const Mask& mask : band.absorbed) part.assume(mask.condition, mask.keeps);
  part.reply(part.cast(part.value(attention.score), math.sum()), 1);
  return part.finish("Score", "apply", "");
}

Part make_rows(const Nest& nest, const Attention& attention, const std::vector<Store>& row_stores, const Math& math,
               const CompileOptions& options) {
  if (row_stores.empty()) return {attention.has_softmax() ? "Normalised" : "Unnormalised", {literal_argument(0)}};
  FusedPart part(nest, options, {attention.batch, attention.queries, {}}, 0, 1);
  part.receive(attention.highest, math.sum(), 0);
  part.receive(attention.total, math.sum(), 1);
  for (const Store& store : row_stores) part.store(store, part.value(store.value));
  return part.finish("Rows", "record", "");
}

Part make_filter(const Nest& nest, const Attention& attention, const Band& band, const CompileOptions& options) {
  if (band.filters.empty()) return {"Unfiltered", {literal_argument(0)}};
  FusedPart part(nest, options, score_space(attention), 0, 1);
  part.reply(part.is_kept_by(band.filters), 1);
  return part.finish("Filter", "keeps", "");
}

}  // namespace thor::cuda
