#include "nest/expressions.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "support/arithmetic.h"
#include "support/error.h"

namespace thor::kernel {
namespace {

uint64_t hash(const Expr& expr) {
  uint64_t seed = hash_combine(expr.index.hash(), expr.number);
  for (const int field : {static_cast<int>(expr.kind), static_cast<int>(expr.op), expr.range.loop, expr.memory.id})
    seed = hash_combine(seed, field);
  for (const ExprId operand : expr.operands) seed = hash_combine(seed, operand);
  return seed;
}

/// `dividend == whole * divisor + rest`
struct Division {
  Index whole;
  Index rest;
  Dim highest_rest = 0;
};

/// Moves every multiple of `divisor` out of `dividend`, leaving a rest whose least value is in `[0, divisor)`.
Division separate(const Expressions& exprs, const Index& dividend, Dim divisor) {
  Division parts{.rest = {dividend.offset}};
  for (const Term& term : dividend.terms) {
    if (term.coefficient % divisor == 0) {
      parts.whole.terms.push_back({term.expr, term.coefficient / divisor});
    } else {
      parts.rest.terms.push_back(term);
    }
  }
  const Bounds bounds = exprs.bounds(parts.rest);
  parts.whole.offset = floor_div(bounds.low, divisor);
  parts.rest.offset -= parts.whole.offset * divisor;
  parts.highest_rest = bounds.high - parts.whole.offset * divisor;
  return parts;
}

}  // namespace

LoopSet loop_set(const std::vector<LoopId>& loops) {
  LoopSet set = 0;
  for (const LoopId loop : loops) set |= only(loop);
  return set;
}

std::vector<ExprId> Expr::dependencies() const {
  std::vector<ExprId> all = operands;
  for (const Term& term : index.terms) all.push_back(term.expr);
  if (range.limit)
    for (const Term& term : range.limit->terms) all.push_back(term.expr);
  return all;
}

LoopId Expressions::add_loop(Dim extent) {
  if (loop_count() == kMaxLoops)
    throw ValueError("plan", "one operation runs over more than the limit of {} axes. Reshape to fewer, longer axes.",
                     kMaxLoops);
  extents_.push_back(extent);
  return loop_count() - 1;
}

Dim Expressions::iterations(LoopSet loops) const {
  Dim product = 1;
  for (LoopId loop = 0; loop < loop_count(); ++loop)
    if (contains(loops, loop) && __builtin_mul_overflow(product, extents_[loop], &product))
      return std::numeric_limits<Dim>::max();
  return product;
}

Expressions Expressions::without_expressions() const {
  Expressions empty;
  empty.extents_ = extents_;
  return empty;
}

ExprId Expressions::add(Expr expr) {
  expr.loops = 0;
  for (const ExprId dependency : expr.dependencies()) expr.loops |= exprs_[dependency].loops;
  if (expr.kind == ExprKind::Counter || expr.kind == ExprKind::Scan) expr.loops |= only(expr.range.loop);
  if (expr.kind == ExprKind::Reduce) expr.loops &= ~only(expr.range.loop);

  const uint64_t key = hash(expr);
  const auto [first, last] = by_hash_.equal_range(key);
  for (auto known = first; known != last; ++known)
    if (exprs_[known->second] == expr) return known->second;

  Dim highest = 0;
  if (expr.kind == ExprKind::Counter) highest = extent(expr.range.loop) - 1;
  if (expr.kind == ExprKind::Quotient) highest = bounds(expr.index).high / expr.number;
  if (expr.kind == ExprKind::Checked) highest = expr.number - 1;
  bounds_.push_back({0, highest});
  exprs_.push_back(std::move(expr));
  by_hash_.emplace(key, size() - 1);
  return size() - 1;
}

Index Expressions::counter(LoopId loop) { return Index::of(add({.kind = ExprKind::Counter, .range = {loop}})); }

std::optional<Index> Expressions::exact_quotient(const Index& dividend, Dim divisor) const {
  Division parts = separate(*this, dividend, divisor);
  if (parts.highest_rest < divisor) return std::move(parts.whole);
  return std::nullopt;
}

Index Expressions::quotient(const Index& dividend, Dim divisor) {
  Division parts = separate(*this, dividend, divisor);
  if (parts.highest_rest < divisor) return parts.whole;
  // (i * 8 + j) / 24 is i / 3 when j < 8.
  for (const Term& term : parts.rest.terms) {
    const Dim factor = std::gcd(term.coefficient, divisor);
    if (factor == 1) continue;
    if (const auto reduced = exact_quotient(parts.rest, factor))
      return parts.whole + quotient(*reduced, divisor / factor);
  }
  return parts.whole + Index::of(add({.kind = ExprKind::Quotient, .index = std::move(parts.rest), .number = divisor}));
}

Index Expressions::checked(ExprId position, Dim extent, ExprId guard) {
  Expr expr{.kind = ExprKind::Checked, .operands = {position}, .number = extent};
  if (truth(guard) != true) expr.operands.push_back(guard);
  return Index::of(add(std::move(expr)));
}

ExprId Expressions::literal(Scalar value) {
  return add({.kind = ExprKind::Literal, .dtype = value.dtype, .number = static_cast<int64_t>(value.bits)});
}

ExprId Expressions::non_negative(const Index& index) {
  const auto [low, high] = bounds(index);
  if (low >= 0 || high < 0) return literal({DType::Bool, low >= 0 ? 1U : 0U});
  return add({.kind = ExprKind::NonNegative, .dtype = DType::Bool, .index = index});
}

ExprId Expressions::both(ExprId a, ExprId b) {
  if (a == b || truth(b) == true || truth(a) == false) return a;
  if (truth(a) == true || truth(b) == false) return b;
  return add({.kind = ExprKind::Elementwise, .dtype = DType::Bool, .operands = {a, b}, .op = Op::And});
}

ExprId Expressions::load(Memory memory, DType dtype, Index index, ExprId guard) {
  if (truth(guard) == false) return literal({dtype, 0});
  Expr expr{.kind = ExprKind::Load, .dtype = dtype, .index = std::move(index), .memory = memory};
  if (truth(guard) != true) expr.operands.push_back(guard);
  return add(std::move(expr));
}

ExprId Expressions::elementwise(Op op, DType dtype, std::vector<ExprId> operands) {
  if (op == Op::And && dtype == DType::Bool) return both(operands[0], operands[1]);
  if (op == Op::Where)
    if (const auto known = truth(operands[0])) return operands[*known ? 1 : 2];
  return add({.kind = ExprKind::Elementwise, .dtype = dtype, .operands = std::move(operands), .op = op});
}

ExprId Expressions::reduce(Reduction reduction, Range range, ExprId body) {
  return add({.kind = ExprKind::Reduce,
              .dtype = finds_position(reduction) ? DType::I64 : exprs_[body].dtype,
              .operands = {body},
              .reduction = reduction,
              .range = std::move(range)});
}

std::optional<bool> Expressions::truth(ExprId condition) const {
  if (condition == kNoExpr) return true;
  if (exprs_[condition].kind == ExprKind::Literal) return exprs_[condition].number != 0;
  return std::nullopt;
}

LoopSet Expressions::loops(const Index& index) const {
  LoopSet set = 0;
  for (const Term& term : index.terms) set |= exprs_[term.expr].loops;
  return set;
}

LoopSet Expressions::loops(const Coordinates& coordinates) const {
  LoopSet set = 0;
  for (const Index& index : coordinates) set |= loops(index);
  return set;
}

Bounds Expressions::bounds(const Index& index) const {
  Bounds total{index.offset, index.offset};
  for (const Term& term : index.terms)
    (term.coefficient < 0 ? total.low : total.high) += term.coefficient * bounds_[term.expr].high;
  return total;
}

std::optional<LoopId> Expressions::as_counter(const Index& index) const {
  if (index.terms.size() != 1 || index != Index::of(index.terms[0].expr)) return std::nullopt;
  const Expr& expr = exprs_[index.terms[0].expr];
  return expr.kind == ExprKind::Counter ? std::optional(expr.range.loop) : std::nullopt;
}

std::optional<Dim> Expressions::stride(const Index& index, LoopId loop) const {
  Dim step = 0;
  for (const Term& term : index.terms) {
    if (!contains(exprs_[term.expr].loops, loop)) continue;
    if (exprs_[term.expr].kind != ExprKind::Counter) return std::nullopt;
    step = term.coefficient;
  }
  return step;
}

}  // namespace thor::kernel
