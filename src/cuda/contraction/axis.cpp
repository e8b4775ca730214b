#include "cuda/contraction/axis.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <limits>
#include <numeric>
#include <ranges>

#include "cuda/schedule/accesses.h"
#include "nest/reads.h"

namespace thor::cuda {

using namespace kernel;

Dim extent_of(const Expressions& exprs, const Axis& axis) { return exprs.iterations(loop_set(axis)); }

Dim step_size(const Expressions& exprs, const Index& index, LoopId loop) {
  const Dim stride = exprs.stride(index, loop).value_or(0);
  return stride == 0 ? std::numeric_limits<Dim>::max() : std::abs(stride);
}

Axis ordered_for(const Expressions& exprs, const Index& index, Axis axis) {
  std::ranges::stable_sort(axis, std::greater(), [&](LoopId loop) { return step_size(exprs, index, loop); });
  return axis;
}

std::optional<Dim> stride_along(const Expressions& exprs, const Index& index, const Axis& axis) {
  const std::optional<Dim> stride = axis.empty() ? 0 : exprs.stride(index, axis.back());
  Dim expected = stride.value_or(0);
  for (const LoopId loop : std::views::reverse(axis)) {
    if (exprs.stride(index, loop) != expected) return std::nullopt;
    expected *= exprs.extent(loop);
  }
  return stride;
}

std::vector<ExprId> loads_of(const Expressions& exprs, ExprId root) {
  std::vector<ExprId> loads = reachable(exprs, {root});
  std::erase_if(loads, [&](ExprId id) { return exprs[id].kind != ExprKind::Load; });
  return loads;
}

ExprId main_load(const Nest& nest, ExprId operand) {
  const std::vector<ExprId> loads = loads_of(nest.exprs, operand);
  ExprId largest = kNoExpr;
  double most = 0;
  for (const Access& access : accesses_of(nest)) {
    if (access.bytes <= most || std::ranges::count(loads, access.load) == 0) continue;
    largest = access.load;
    most = access.bytes;
  }
  return largest;
}

Index main_index(const Nest& nest, ExprId operand) {
  const ExprId load = main_load(nest, operand);
  return load != kNoExpr ? nest.exprs[load].index : Index{};
}

Axis ordered_for_operands(const Nest& nest, ExprId left, ExprId right, const Axis& summed) {
  const auto best_for = [&](ExprId operand) {
    const Index index = main_index(nest, operand);
    Axis axis = ordered_for(nest.exprs, index, summed);
    const Dim step = step_size(nest.exprs, index, axis.back());
    return std::pair(step, std::move(axis));
  };
  return std::ranges::min(best_for(left), best_for(right), {}, &std::pair<Dim, Axis>::first).second;
}

int aligned_run(const Expressions& exprs, const Index& index, LoopId loop, int most) {
  if (exprs.stride(index, loop) != 1) return 1;
  Dim run = std::gcd(std::gcd(Dim{most}, exprs.extent(loop)), index.offset);
  for (const Term& term : index.terms)
    if (!contains(exprs[term.expr].loops, loop)) run = std::gcd(run, term.coefficient);
  return static_cast<int>(run);
}

}  // namespace thor::cuda
