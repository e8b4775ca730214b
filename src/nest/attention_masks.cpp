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
      : exprs_(exprs), has_softmax_(attention.has_softmax()), needs_product_(exprs.size()) {
    for (ExprId id = 0; id < exprs.size(); ++id)
      needs_product_[id] =
          exprs[id].kind == ExprKind::Reduce ||
          std::ranges::any_of(exprs[id].dependencies(), [&](ExprId other) { return needs_product_[other]; });
    if (has_softmax_) {
      search(attention.score, false, 0);
    } else {
      search_weight(attention.score, 0);
    }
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

  bool equals(ExprId id, double value) const {
    const Expr& expr = exprs_[unscaled(id)];
    return is_constant(expr) && expr.scalar().to_double() == value;
  }

  void search(ExprId id, bool is_added, int depth) {
    const Expr& expr = exprs_[unscaled(id)];
    if (expr.kind != ExprKind::Elementwise || depth == kDeepest) return;
    for (const int k : {0, 1}) {
      if (expr.op == Op::Where && equals(expr.operands[2 - k], -kInfinity)) {
        add({expr.operands[0], k == 0, is_added && has_softmax_});
        return search(expr.operands[1 + k], is_added, depth + 1);
      }
      if (expr.op == Op::Add && exprs_[unscaled(expr.operands[k])].kind == ExprKind::Reduce)
        return search(expr.operands[1 - k], true, depth + 1);
    }
    // A gradient's weights have the row's logsumexp taken from their scores.
    if (expr.op == Op::Subtract && !has_softmax_) search(expr.operands[0], is_added, depth + 1);
  }

  /// Looks for what makes a factor of `id` zero.
  void search_weight(ExprId id, int depth) {
    const Expr& expr = exprs_[unscaled(id)];
    if (expr.kind != ExprKind::Elementwise || depth == kDeepest) return;
    if (expr.op == Op::Exp) search(expr.operands[0], false, 0);
    if (expr.op == Op::Multiply || expr.op == Op::Divide || expr.op == Op::Negative)
      search_weight(expr.operands[0], depth + 1);
    if (expr.op == Op::Multiply) search_weight(expr.operands[1], depth + 1);
    for (const int k : {0, 1}) {
      if (expr.op != Op::Where || !equals(expr.operands[2 - k], 0)) continue;
      add({expr.operands[0], k == 0});
      search_weight(expr.operands[1 + k], depth + 1);
    }
  }

  void add(const Mask& mask) {
    const auto is_same = [&](const Mask& other) {
      return other.condition == mask.condition && other.keeps == mask.keeps;
    };
    if (!needs_product_[mask.condition] && std::ranges::none_of(masks, is_same)) masks.push_back(mask);
  }

  const Expressions& exprs_;
  bool has_softmax_;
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
