#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "nest/reads.h"

#include "nest/contraction.h"

namespace thor::kernel {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The searches here follow every path through shared expressions, so they stop at this depth.
constexpr int kDeepest = 8;
/// Keeps sums of counters far from overflow.
constexpr Dim kLargestNumber = Dim{1} << 24;

bool is_constant(const Expr& expr) { return expr.kind == ExprKind::Literal || expr.kind == ExprKind::Uniform; }

class MaskSearch {
 public:
  MaskSearch(const Expressions& exprs, const Attention& attention)
      : exprs_(exprs), product_(attention.product ? attention.product->sum : kNoExpr), needs_product_(exprs.size()) {
    for (ExprId id = 0; id < exprs.size(); ++id)
      needs_product_[id] = id == product_ || std::ranges::any_of(exprs[id].dependencies(),
                                                                 [&](ExprId other) { return needs_product_[other]; });
    search(attention.score, false, 0);
  }

  std::vector<Mask> masks;

 private:
  /// What `id` is, if it is a conversion of a float, or that times or over a positive constant.
  ExprId unscaled(ExprId id) const {
    const Expr& expr = exprs_[id];
    if (expr.kind != ExprKind::Elementwise) return id;
    if (expr.op == Op::Cast && is_float(exprs_[expr.operands[0]].dtype) && size_of(expr.dtype) > 1)
      return is_float(expr.dtype) ? unscaled(expr.operands[0]) : id;
    const auto is_scale = [&](int k) {
      const Expr& factor = exprs_[expr.operands[k]];
      return is_constant(factor) && factor.scalar().to_double() > 0 && std::isfinite(factor.scalar().to_double());
    };
    if ((expr.op == Op::Multiply || expr.op == Op::Divide) && is_scale(1)) return unscaled(expr.operands[0]);
    return expr.op == Op::Multiply && is_scale(0) ? unscaled(expr.operands[1]) : id;
  }

  bool is_minus_infinity(ExprId id) const {
    const Expr& expr = exprs_[unscaled(id)];
    return is_constant(expr) && expr.scalar().to_double() == -kInfinity;
  }

  void search(ExprId id, bool is_added, int depth) {
    const Expr& expr = exprs_[unscaled(id)];
    if (expr.kind != ExprKind::Elementwise || depth == kDeepest) return;
    for (const int k : {0, 1}) {
      if (expr.op == Op::Where && is_minus_infinity(expr.operands[2 - k])) {
        if (!needs_product_[expr.operands[0]]) masks.push_back({expr.operands[0], k == 0, is_added});
        return search(expr.operands[1 + k], is_added, depth + 1);
      }
      if (expr.op == Op::Add && unscaled(expr.operands[k]) == product_)
        return search(expr.operands[1 - k], true, depth + 1);
    }
  }

  const Expressions& exprs_;
  ExprId product_;
  std::vector<bool> needs_product_;
};

/// `id` as a sum of counters, if it is one in exact arithmetic.
std::optional<Index> as_affine(const Expressions& exprs, ExprId id, int depth) {
  const Expr& expr = exprs[id];
  if (!is_signed(expr.dtype) || size_of(expr.dtype) < 4 || depth == kDeepest) return std::nullopt;
  std::optional<Index> result;
  const auto operand = [&](int k) { return as_affine(exprs, expr.operands[k], depth + 1); };
  if (is_constant(expr)) result = Index{expr.scalar().to_int()};
  if (expr.kind == ExprKind::Position) result = expr.index;
  if (expr.kind == ExprKind::Elementwise && expr.op == Op::Cast) result = operand(0);
  if (expr.kind == ExprKind::Elementwise && info(expr.op).arity == 2) {
    const std::optional<Index> a = operand(0);
    const std::optional<Index> b = operand(1);
    if (!a || !b) return std::nullopt;
    if (expr.op == Op::Add) result = *a + *b;
    if (expr.op == Op::Subtract) result = *a - *b;
    if (expr.op == Op::Multiply && (a->is_constant() || b->is_constant()))
      result = a->is_constant() ? *b * a->offset : *a * b->offset;
  }
  if (!result) return std::nullopt;
  const auto [low, high] = exprs.bounds(*result);
  if (low < -kLargestNumber || high > kLargestNumber || !is_affine(exprs, *result)) return std::nullopt;
  return result;
}

/// Adds the bounds that `low + gap <= high` amounts to, if it does amount to some.
bool add_order(const Expressions& exprs, ExprId low, ExprId high, Dim gap, std::vector<Index>& bounds) {
  const bool is_distance = exprs[low].kind == ExprKind::Elementwise && exprs[low].op == Op::Abs;
  const std::optional<Index> a = as_affine(exprs, is_distance ? exprs[low].operands[0] : low, 0);
  const std::optional<Index> b = as_affine(exprs, high, 0);
  if (!a || !b) return false;
  bounds.push_back(*b - *a + -gap);
  if (is_distance) bounds.push_back(*b + *a + -gap);
  return true;
}

/// Returns whether the bounds that it adds say all that `condition` does.
bool add_bounds(const Expressions& exprs, ExprId condition, bool holds, int depth, std::vector<Index>& bounds) {
  const Expr& expr = exprs[condition];
  if (expr.kind != ExprKind::Elementwise || depth == kDeepest) return false;
  if (expr.op == Op::Less || expr.op == Op::LessEqual)
    return add_order(exprs, expr.operands[holds ? 0 : 1], expr.operands[holds ? 1 : 0],
                     holds == (expr.op == Op::Less) ? 1 : 0, bounds);
  if (expr.op != Op::Not && expr.op != (holds ? Op::And : Op::Or)) return false;
  bool is_complete = true;
  for (const ExprId operand : expr.operands)
    is_complete &= add_bounds(exprs, operand, holds != (expr.op == Op::Not), depth + 1, bounds);
  return is_complete;
}

}  // namespace

std::vector<Mask> find_masks(const Expressions& exprs, const Attention& attention) {
  return MaskSearch(exprs, attention).masks;
}

std::vector<Index> bounds_of(const Expressions& exprs, const Mask& mask) {
  std::vector<Index> bounds;
  add_bounds(exprs, mask.condition, mask.keeps, 0, bounds);
  return bounds;
}

bool equals_its_bounds(const Expressions& exprs, const Mask& mask) {
  std::vector<Index> bounds;
  return add_bounds(exprs, mask.condition, mask.keeps, 0, bounds);
}

}  // namespace thor::kernel
