#include "nest/rewriter.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace thor::kernel {
namespace {

/// Combines `terms` as a balanced tree, which is both shallow and as accurate as pairwise summation.
ExprId combine(Expressions& exprs, Op op, std::vector<ExprId> terms) {
  const DType dtype = exprs[terms[0]].dtype;
  for (size_t width = 1; width < terms.size(); width *= 2)
    for (size_t k = 0; k + width < terms.size(); k += 2 * width)
      terms[k] = exprs.elementwise(op, dtype, {terms[k], terms[k + width]});
  return terms[0];
}

ExprId find_position(Expressions& exprs, Reduction reduction, const std::vector<ExprId>& terms) {
  const auto test = [&](Op op, ExprId a, ExprId b) { return exprs.elementwise(op, DType::Bool, {a, b}); };
  ExprId best = terms[0];
  ExprId position = exprs.literal(Scalar::from_int(DType::I64, 0));
  for (Dim k = 1; k < std::ssize(terms); ++k) {
    const ExprId next = terms[k];
    const ExprId no_better =
        reduction == Reduction::ArgMax ? test(Op::LessEqual, next, best) : test(Op::LessEqual, best, next);
    const ExprId keep = test(Op::Or, no_better, test(Op::NotEqual, best, best));
    best = exprs.elementwise(Op::Where, exprs[next].dtype, {keep, best, next});
    position =
        exprs.elementwise(Op::Where, DType::I64, {keep, position, exprs.literal(Scalar::from_int(DType::I64, k))});
  }
  return position;
}

/// In a few chains, each square being added as it is multiplied. None is a negative zero, so no +0 need start the sum.
ExprId sum_squares(Expressions& exprs, const std::vector<ExprId>& squares) {
  constexpr size_t kLongestChain = 4;
  std::vector<ExprId> chains;
  for (size_t k = 0; k < squares.size(); ++k) {
    if (k % kLongestChain == 0) {
      chains.push_back(squares[k]);
    } else {
      chains.back() = exprs.add({.kind = ExprKind::Elementwise,
                                 .dtype = exprs[squares[k]].dtype,
                                 .operands = {chains.back(), squares[k]},
                                 .op = Op::Add,
                                 .accumulates = true});
    }
  }
  return combine(exprs, Op::Add, std::move(chains));
}

}  // namespace

Rewriter::Rewriter(const Nest& from, Nest& to)
    : from_(from), to_(to), replacements_(from.exprs.loop_count()), fixed_counters_(from.exprs.loop_count()) {}

void Rewriter::replace(LoopId loop, Replacement replacement) { replacements_[loop] = std::move(replacement); }

void Rewriter::copy(const Store& store) {
  const auto remaining = [&](const Range& range) {
    return fixed_counters_[range.loop] ? std::vector<Range>() : rewrite(range);
  };
  to_.rows.clear();
  for (const LoopId row : from_.rows)
    for (const Range& range : remaining({row})) to_.rows.push_back(range.loop);
  Store copied{store.memory, rewrite(store.index), value(store.value)};
  for (const Range& range : store.loops)
    for (Range& piece : remaining(range)) copied.loops.push_back(std::move(piece));
  to_.stores.push_back(std::move(copied));
}

void Rewriter::copy_all() {
  for (const Store& store : from_.stores) copy(store);
}

Index Rewriter::rewrite(ExprId id) {
  if (const Index* known = memo_.find(id, from_.exprs[id].loops)) return *known;
  return memo_.remember(id, rebuild(id));
}

Index Rewriter::rewrite(const Index& index) {
  Index result{index.offset};
  for (const Term& term : index.terms) result = result + rewrite(term.expr) * term.coefficient;
  return result;
}

std::vector<Range> Rewriter::rewrite(const Range& range) {
  const std::optional<Replacement>& replacement = replacements_[range.loop];
  std::vector<Range> ranges;
  for (const LoopId loop : replacement ? replacement->loops : std::vector{range.loop}) ranges.push_back({loop});
  if (range.limit) ranges.at(0).limit = rewrite(*range.limit) * (replacement ? replacement->limit_scale : 1);
  return ranges;
}

ExprId Rewriter::body_with(const Expr& reduce, std::optional<Index> counter) {
  std::optional<Index>& fixed = fixed_counters_[reduce.range.loop];
  if (!fixed && !counter) return value(reduce.operands[0]);
  std::swap(fixed, counter);
  memo_.enter(only(reduce.range.loop));
  const ExprId body = value(reduce.operands[0]);
  memo_.leave();
  std::swap(fixed, counter);
  return body;
}

ExprId Rewriter::write_out(const Expr& reduce) {
  // What the terms share is rewritten once, outside their scopes.
  for (const ExprId shared : contents(from_.exprs, reduce.operands, only(reduce.range.loop)).invariant) rewrite(shared);
  std::vector<ExprId> terms;
  for (Dim k = 0; k < from_.exprs.extent(reduce.range.loop); ++k) terms.push_back(body_with(reduce, Index{k}));
  if (finds_position(reduce.reduction)) return find_position(to_.exprs, reduce.reduction, terms);
  const auto is_square = [&](ExprId term) {
    const Expr& expr = to_.exprs[term];
    return expr.kind == ExprKind::Elementwise && expr.op == Op::Multiply && expr.operands[0] == expr.operands[1];
  };
  if (reduce.reduction == Reduction::Sum && is_float(reduce.dtype) && std::ranges::all_of(terms, is_square))
    return sum_squares(to_.exprs, terms);
  const ExprId total = combine(to_.exprs, combiner(reduce.reduction), std::move(terms));
  if (reduce.reduction != Reduction::Sum || !is_float(reduce.dtype)) return total;
  // Sums start from +0, so negative zeros add up to a positive one.
  return to_.exprs.elementwise(Op::Add, reduce.dtype, {total, to_.exprs.literal({reduce.dtype, 0})});
}

Index Rewriter::rebuild(ExprId id) {
  Expr expr = from_.exprs[id];
  Expressions& exprs = to_.exprs;
  if (expr.kind == ExprKind::Counter) {
    if (const auto& fixed = fixed_counters_[expr.range.loop]) return *fixed;
    const std::optional<Replacement>& replacement = replacements_[expr.range.loop];
    return replacement ? replacement->counter : exprs.counter(expr.range.loop);
  }
  if (expr.kind == ExprKind::Reduce) {
    if (std::ranges::find(unrolled_, id) != unrolled_.end()) return Index::of(write_out(expr));
    ExprId result = body_with(expr, std::nullopt);
    std::vector<Range> ranges = rewrite(expr.range);
    for (Range& range : std::views::reverse(ranges)) result = exprs.reduce(expr.reduction, std::move(range), result);
    return Index::of(result);
  }
  if (expr.kind == ExprKind::Elementwise && expr.op == Op::Where)
    if (const auto known = exprs.truth(value(expr.operands[0]))) return rewrite(expr.operands[*known ? 1 : 2]);

  for (ExprId& operand : expr.operands) operand = value(operand);
  expr.index = rewrite(expr.index);
  const auto guard = [&](size_t k) { return k < expr.operands.size() ? expr.operands[k] : kNoExpr; };
  switch (expr.kind) {
    case ExprKind::Quotient: return exprs.quotient(expr.index, expr.number);
    case ExprKind::Checked: return exprs.checked(expr.operands[0], expr.number, guard(1));
    case ExprKind::NonNegative: return Index::of(exprs.non_negative(expr.index));
    case ExprKind::Load: return Index::of(exprs.load(expr.memory, expr.dtype, expr.index, guard(0)));
    case ExprKind::Elementwise:
      return Index::of(expr.accumulates ? exprs.add(std::move(expr))
                                        : exprs.elementwise(expr.op, expr.dtype, expr.operands));
    default: return Index::of(exprs.add(std::move(expr)));
  }
}

Nest compact(const Nest& nest) {
  Nest live = blank_like(nest);
  Rewriter(nest, live).copy_all();
  return live;
}

}  // namespace thor::kernel
