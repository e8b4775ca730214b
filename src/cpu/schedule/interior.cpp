#include "cpu/schedule/interior.h"

#include <algorithm>

#include "cpu/schedule/turning.h"
#include "nest/reads.h"

namespace thor::cpu {
namespace {

/// A guard is a border's if it holds over this many times as much of its range as it fails on.
constexpr Dim kInteriorShare = 4;

bool guards_a_border(const kernel::Nest& nest, const kernel::Expr& expr, kernel::LoopId vector_row) {
  if (expr.kind != kernel::ExprKind::NonNegative || !is_affine(nest.exprs, expr.index)) return false;
  const kernel::Bounds bounds = nest.exprs.bounds(expr.index);
  return (expr.loops & ~kernel::loop_set(nest.rows)) == 0 && bounds.high / kInteriorShare >= -bounds.low &&
         std::abs(nest.exprs.stride(expr.index, vector_row).value_or(0)) <= kLongestShuffledStride;
}

}  // namespace

Interior find_interior(const kernel::Nest& nest, kernel::LoopId vector_row) {
  Interior interior;
  std::vector<bool> holds(nest.exprs.size());
  bool differs_by_lane = false;
  for (kernel::ExprId id = 0; id < nest.exprs.size(); ++id) {
    const kernel::Expr& expr = nest.exprs[id];
    if (guards_a_border(nest, expr, vector_row)) {
      holds[id] = true;
      interior.guards.push_back(id);
      differs_by_lane |= kernel::contains(expr.loops, vector_row);
    } else if (expr.kind == kernel::ExprKind::Elementwise && expr.op == Op::And) {
      holds[id] = std::ranges::all_of(expr.operands, [&](kernel::ExprId operand) -> bool { return holds[operand]; });
    }
    if (holds[id]) interior.truths.push_back(id);
  }
  return differs_by_lane ? interior : Interior{};
}

}  // namespace thor::cpu
