#include "nest/contraction.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "nest/reads.h"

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
  return Attention{.result = id,
                   .score = shifted.operands[0],
                   .value = term.operands[1],
                   .highest = shifted.operands[1],
                   .total = exprs[id].operands[1],
                   .keys = total.range.loop};
}

/// Matches `Σ weight * value` as the last of several `reductions`.
std::optional<Attention> weighted_sum(const Expressions& exprs, std::vector<ExprId>& reductions) {
  const std::optional<Contraction> sum =
      reductions.size() > 1 ? sum_of_products(exprs, {reductions.back()}) : std::nullopt;
  if (!sum) return std::nullopt;
  reductions.pop_back();
  return Attention{.result = sum->sum, .score = sum->left, .value = sum->right, .keys = sum->summed[0]};
}

/// The products that `reductions` make up, if each has an operand that is the same for all `keys`.
std::optional<std::vector<Contraction>> score_products(const Expressions& exprs, const std::vector<ExprId>& reductions,
                                                       LoopId keys) {
  std::vector<std::vector<ExprId>> nested;
  for (const ExprId id : reductions) {
    const auto inner = std::ranges::find(nested, exprs[id].operands[0], [](const auto& sums) { return sums.back(); });
    (inner == nested.end() ? nested.emplace_back() : *inner).push_back(id);
  }
  // An operand that is a broadcast, as the cotangent of a sum is, may be a key without depending on `keys`.
  const auto likeness_to_key = [&](ExprId id) {
    return std::pair(contains(exprs[id].loops, keys), -std::popcount(exprs[id].loops));
  };
  std::vector<Contraction> products;
  for (const std::vector<ExprId>& sums : nested) {
    std::optional<Contraction> product = sum_of_products(exprs, sums);
    if (!product) return std::nullopt;
    if (likeness_to_key(product->left) > likeness_to_key(product->right)) product = product->swapped();
    if (contains(exprs[product->left].loops, keys)) return std::nullopt;
    products.push_back(*std::move(product));
  }
  return products;
}

bool is_row_store(const Expressions& exprs, const Attention& attention, const Store& store) {
  return std::ranges::any_of(reachable(exprs, {store.value}, attention.result),
                             [&](ExprId id) { return id == attention.highest || id == attention.total; });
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
  if (!found) found = weighted_sum(exprs, others);
  if (!found || !stores_once_a_row(nest)) return std::nullopt;
  std::optional<std::vector<Contraction>> products = score_products(exprs, others, found->keys);
  if (!products) return std::nullopt;
  found->products = *std::move(products);

  LoopSet of_scores = exprs[found->score].loops;
  for (const Store& store : nest.stores)
    if (is_row_store(exprs, *found, store)) of_scores |= exprs.loops(store.index);
  LoopSet shared = of_scores & exprs[found->value].loops;
  for (const Contraction& product : found->products) shared |= exprs[product.right].loops;
  for (const LoopId row : nest.rows)
    (contains(shared, row) ? found->batch : contains(of_scores, row) ? found->queries : found->features).push_back(row);
  return found;
}

std::vector<Store> take_row_stores(Nest& nest, const Attention& attention) {
  std::vector<Store> taken;
  for (Store& store : std::exchange(nest.stores, {}))
    (is_row_store(nest.exprs, attention, store) ? taken : nest.stores).push_back(std::move(store));
  return taken;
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
