#include "cpu/contraction/operand.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "cpu/schedule/vectorization.h"
#include "nest/reads.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

using kernel::Expr;
using kernel::Expressions;
using kernel::ExprKind;
using kernel::Index;

// In cycles for each element.
constexpr double kCopyCost = 0.25;
constexpr double kTurnCost = 0.4;
constexpr double kGatherCost = 1.5;

Dim coefficient_of(const Expressions& exprs, const Index& index, LoopId loop) {
  for (const kernel::Term& term : index.terms)
    if (exprs.as_counter(Index::of(term.expr)) == loop) return term.coefficient;
  return 0;
}

Walk joined(const Expressions& exprs, const std::vector<LoopId>& loops, const std::vector<ExprId>& readers,
            const std::vector<kernel::Store>& stores = {}) {
  Walk walk;
  for (const LoopId loop : loops) {
    const Dim extent = exprs.extent(loop);
    const auto agrees = [&](const Index& index) {
      return coefficient_of(exprs, index, walk.inner().loop) == coefficient_of(exprs, index, loop) * extent;
    };
    if (!walk.axes.empty() && std::ranges::all_of(readers, [&](ExprId id) { return agrees(exprs[id].index); }) &&
        std::ranges::all_of(stores, agrees, &kernel::Store::index)) {
      walk.absorbed.push_back(walk.inner().loop);
      walk.axes.back() = {loop, walk.inner().extent * extent};
    } else {
      walk.axes.push_back({loop, extent});
    }
  }
  return walk;
}

double cost_along(const Expressions& exprs, const std::vector<ExprId>& parts, Walk::Axis axis, int lanes) {
  const double padding = static_cast<double>(round_up(axis.extent, lanes)) / static_cast<double>(axis.extent);
  double cost = kCopyCost;
  for (const ExprId part : parts) {
    if (exprs[part].kind != ExprKind::Load) continue;
    const Dim stride = std::abs(exprs.stride(exprs[part].index, axis.loop).value_or(kLongestShuffledStride + 1));
    cost = std::max(cost, stride > kLongestShuffledStride ? kGatherCost : kCopyCost * static_cast<double>(stride));
  }
  return cost * padding;
}

/// How far `index` moves for each `width` steps of `side`, if it moves by one for the steps in between.
std::optional<Dim> stride_of_panels(const Expressions& exprs, const Index& index, const Walk& side, Dim width) {
  if (is_affine(exprs, index)) {
    if (side.axes.size() == 1 && side.size() == width) return width;
    if (side.axes.size() == 2 && side.inner().extent == width) return coefficient_of(exprs, index, side.axes[0].loop);
    return std::nullopt;
  }
  // The last panel is not full, so the loop could not be split.
  std::optional<Dim> stride;
  for (const kernel::Term& term : index.terms) {
    const Expr& part = exprs[term.expr];
    if (part.kind == ExprKind::Counter) continue;
    if (part.kind != ExprKind::Quotient || part.number != width || exprs.as_counter(part.index) != side.inner().loop)
      return std::nullopt;
    stride = term.coefficient + width;
  }
  return side.axes.size() == 1 && side.absorbed.empty() ? stride : std::nullopt;
}

}  // namespace

Dim Walk::size() const {
  Dim product = 1;
  for (const Axis& axis : axes) product *= axis.extent;
  return product;
}

Walk walk_of(const Expressions& exprs, const std::vector<LoopId>& loops) {
  Walk walk;
  for (const LoopId loop : loops) walk.axes.push_back({loop, exprs.extent(loop)});
  return walk;
}

Walk walk_of_epilogue(const Nest& nest, ExprId leaf, const std::vector<LoopId>& loops) {
  return joined(nest.exprs, loops, reachable(nest.exprs, roots_of(nest), leaf), nest.stores);
}

Operand::Operand(const Expressions& exprs, ExprId value, const std::vector<LoopId>& side_loops,
                 const std::vector<LoopId>& depth_loops, int lanes)
    : value(value) {
  const std::vector<ExprId> parts = reachable(exprs, {value});
  side = joined(exprs, side_loops, parts);
  depth = joined(exprs, depth_loops, parts);
  cost_along_side = cost_along(exprs, parts, side.inner(), lanes);
  cost_along_depth = cost_along(exprs, parts, depth.inner(), lanes);

  const Expr& expr = exprs[value];
  if (expr.kind != ExprKind::Load || !expr.operands.empty() || depth.axes.size() != 1) return;
  is_plain = side.axes.size() == 1 && is_affine(exprs, expr.index);
  side_stride = coefficient_of(exprs, expr.index, side.inner().loop);
  depth_stride = coefficient_of(exprs, expr.index, depth.inner().loop);
  if (side_stride != 1 || depth_stride <= 1) return;
  panel_stride = stride_of_panels(exprs, expr.index, side, depth_stride).value_or(0);
  if (panel_stride > 0 && panel_stride % depth_stride == 0) panel_width = depth_stride;
}

bool Operand::repays_turning() const { return cost_along_depth + kTurnCost < cost_along_side; }

double Operand::cost_as_panel() const { return std::min(cost_along_depth + kTurnCost, cost_along_side); }

}  // namespace thor::cpu
