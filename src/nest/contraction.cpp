#include "nest/contraction.h"

#include <algorithm>

namespace thor::kernel {
namespace {

bool applies(const Expr& expr, Op op) { return expr.kind == ExprKind::Elementwise && expr.op == op; }

bool reduces(const Expr& expr, Reduction reduction) {
  return expr.kind == ExprKind::Reduce && expr.reduction == reduction && !expr.range.limit;
}

/// In topological order.
std::vector<ExprId> reductions_of(const Expressions& exprs) {
  std::vector<ExprId> found;
  for (ExprId id = 0; id < exprs.size(); ++id)
    if (exprs[id].kind == ExprKind::Reduce || exprs[id].kind == ExprKind::Scan) found.push_back(id);
  return found;
}

/// The sum of products that `reductions`, innermost first, make up.
std::optional<Contraction> sum_of_products(const Expressions& exprs, const std::vector<ExprId>& reductions) {
  if (reductions.empty()) return std::nullopt;
  ExprId inner = exprs[reductions[0]].operands[0];
  if (!applies(exprs[inner], Op::Multiply)) return std::nullopt;
  Contraction found{reductions.back(), exprs[inner].operands[0], exprs[inner].operands[1]};
  for (const ExprId id : reductions) {
    if (!reduces(exprs[id], Reduction::Sum) || exprs[id].operands[0] != inner) return std::nullopt;
    found.summed.insert(found.summed.begin(), exprs[id].range.loop);
    inner = id;
  }
  return found;
}

bool stores_once_a_row(const Nest& nest) {
  return std::ranges::all_of(nest.stores, [](const Store& store) { return store.loops.empty(); });
}

/// Matches `Σ weight * value / Σ weight`, where `weight = exp(score - max score)`.
std::optional<Attention> weighted_mean(const Expressions& exprs, ExprId id, std::vector<ExprId>& reductions) {
  if (!applies(exprs[id], Op::Divide)) return std::nullopt;
  const Expr& weighted = exprs[exprs[id].operands[0]];
  const Expr& total = exprs[exprs[id].operands[1]];
  if (!reduces(weighted, Reduction::Sum) || !reduces(total, Reduction::Sum) || weighted.range != total.range)
    return std::nullopt;
  const Expr& term = exprs[weighted.operands[0]];
  const Expr& weight = exprs[total.operands[0]];
  if (!applies(term, Op::Multiply) || term.operands[0] != total.operands[0] || !applies(weight, Op::Exp))
    return std::nullopt;
  const Expr& shifted = exprs[weight.operands[0]];
  if (!applies(shifted, Op::Subtract)) return std::nullopt;
  const Expr& highest = exprs[shifted.operands[1]];
  if (!reduces(highest, Reduction::Max) || highest.range != total.range || highest.operands[0] != shifted.operands[0])
    return std::nullopt;
  for (const ExprId own : {exprs[id].operands[0], exprs[id].operands[1], shifted.operands[1]})
    std::erase(reductions, own);
  return Attention{.result = id, .score = shifted.operands[0], .value = term.operands[1], .keys = total.range.loop};
}

}  // namespace

std::optional<Contraction> find_contraction(const Nest& nest) {
  std::optional<Contraction> found = sum_of_products(nest.exprs, reductions_of(nest.exprs));
  if (!found || !stores_once_a_row(nest)) return std::nullopt;
  for (const LoopId row : nest.rows) {
    const bool in_left = contains(nest.exprs[found->left].loops, row);
    const bool in_right = contains(nest.exprs[found->right].loops, row);
    (!in_right ? found->left_only : in_left ? found->batch : found->right_only).push_back(row);
  }
  return found;
}

std::optional<Attention> find_attention(const Nest& nest) {
  const Expressions& exprs = nest.exprs;
  std::vector<ExprId> others = reductions_of(exprs);
  std::optional<Attention> found;
  for (ExprId id = 0; id < exprs.size() && !found; ++id) found = weighted_mean(exprs, id, others);
  if (!found || !stores_once_a_row(nest)) return std::nullopt;

  LoopSet key_loops = 0;
  if (!others.empty()) {
    std::optional<Contraction> product = sum_of_products(exprs, others);
    if (!product) return std::nullopt;
    if (contains(exprs[product->left].loops, found->keys)) product = product->swapped();
    if (contains(exprs[product->left].loops, found->keys)) return std::nullopt;
    key_loops = exprs[product->right].loops;
    found->product = std::move(product);
  }
  for (const LoopId row : nest.rows) {
    const bool in_value = contains(exprs[found->value].loops, row);
    const bool is_shared = contains(key_loops, row) || (in_value && contains(exprs[found->score].loops, row));
    (is_shared ? found->batch : in_value ? found->features : found->queries).push_back(row);
  }
  return found;
}

ExprId without_widening(const Expressions& exprs, ExprId id) {
  while (applies(exprs[id], Op::Cast) && is_float(exprs[id].dtype)) {
    const DType source = exprs[exprs[id].operands[0]].dtype;
    if (!is_float(source) || size_of(source) >= size_of(exprs[id].dtype)) break;
    id = exprs[id].operands[0];
  }
  return id;
}

}  // namespace thor::kernel
