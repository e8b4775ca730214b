#include "cpu/contraction/operand.h"

#include <algorithm>
#include <cstdlib>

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
  is_plain = expr.kind == ExprKind::Load && expr.operands.empty() && side.axes.size() == 1 && depth.axes.size() == 1 &&
             is_affine(exprs, expr.index);
  if (!is_plain) return;
  side_stride = coefficient_of(exprs, expr.index, side.inner().loop);
  depth_stride = coefficient_of(exprs, expr.index, depth.inner().loop);
}

bool Operand::repays_turning() const { return cost_along_depth + kTurnCost < cost_along_side; }

double Operand::cost_as_panel() const { return std::min(cost_along_depth + kTurnCost, cost_along_side); }

}  // namespace thor::cpu
