#include "nest/reads.h"

#include <algorithm>

namespace thor::kernel {

bool is_affine(const Expressions& exprs, const Index& index) {
  return std::ranges::all_of(index.terms, [&](const Term& term) { return exprs[term.expr].kind == ExprKind::Counter; });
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

}  // namespace thor::kernel
