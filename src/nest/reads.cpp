#include "nest/reads.h"

#include <algorithm>

namespace thor::kernel {

bool is_affine(const Expressions& exprs, const Index& index) {
  return std::ranges::all_of(index.terms, [&](const Term& term) { return exprs[term.expr].kind == ExprKind::Counter; });
}

LoopSet limited_loops(const Nest& nest) {
  LoopSet loops = 0;
  const auto note = [&](const Range& range) { loops |= range.limit ? only(range.loop) : 0; };
  for (ExprId id = 0; id < nest.exprs.size(); ++id) note(nest.exprs[id].range);
  for (const Store& store : nest.stores) std::ranges::for_each(store.loops, note);
  return loops;
}

std::vector<ExprId> reachable(const Expressions& exprs, const std::vector<ExprId>& roots, ExprId leaf) {
  std::vector<bool> needed(exprs.size());
  for (const ExprId root : roots) needed[root] = true;
  std::vector<ExprId> found;
  for (ExprId id = exprs.size() - 1; id >= 0; --id) {
    if (!needed[id] || id == leaf) continue;
    found.push_back(id);
    for (const ExprId dependency : exprs[id].dependencies()) needed[dependency] = true;
  }
  return found;
}

std::optional<ExprId> neighbour_of(const Expressions& exprs, const Expr& load, Dim distance) {
  Expr wanted = load;
  wanted.index.offset += distance;
  for (ExprId id = 0; id < exprs.size(); ++id)
    if (exprs[id] == wanted) return id;
  return std::nullopt;
}

}  // namespace thor::kernel
