#include "fusion/group.h"

namespace thor {

LoopSet Group::loops_of(const Demand& demand) const {
  return exprs.loops(demand.at) | (demand.guard == kernel::kNoExpr ? 0 : exprs[demand.guard].loops);
}

Demand Group::hoisted(Demand demand) const {
  const LoopSet used = loops_of(demand);
  while (!demand.scope.empty() && !kernel::contains(used, demand.scope.back().loop)) demand.scope.pop_back();
  if (demand.scope.empty()) demand.scope_base = 0;
  return demand;
}

LoopSet Group::enclosing_loops(const Demand& demand) const {
  // Inside a reduction, a loop of the group may have been reused as the reduction's own.
  const LoopSet used = demand.scope.empty() ? loops_of(demand) : demand.scope_base;
  return (used & ~rows) != 0 ? all_loops() : rows;
}

double Group::evaluations(const Demand& demand, LoopSet loops) const {
  double count = demand.share * static_cast<double>(exprs.iterations(loops));
  for (const Range& range : demand.scope) count *= static_cast<double>(exprs.extent(range.loop));
  return count;
}

}  // namespace thor
