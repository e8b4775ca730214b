#include "cpu/schedule/row_cache.h"

#include <algorithm>

namespace thor::cpu {
namespace {

/// In additions.
constexpr int kCheapestKept = 10;

bool has(const std::vector<ExprId>& ids, ExprId id) { return std::ranges::find(ids, id) != ids.end(); }

/// Visits what depends on `loop` beneath `roots`, going below an expression only where `visit` returns true.
void descend(const Nest& nest, LoopId loop, std::vector<ExprId> roots, const std::function<bool(ExprId)>& visit) {
  std::vector<bool> seen(nest.exprs.size());
  while (!roots.empty()) {
    const ExprId id = roots.back();
    roots.pop_back();
    if (seen[id] || !kernel::contains(nest.exprs[id].loops, loop)) continue;
    seen[id] = true;
    if (visit(id)) std::ranges::copy(nest.exprs[id].dependencies(), std::back_inserter(roots));
  }
}

}  // namespace

std::vector<ExprId> worth_keeping(const Nest& nest, const kernel::Range& range, const std::vector<ExprId>& computed,
                                  const std::vector<ExprId>& kept, const std::function<bool(ExprId)>& is_done,
                                  const std::function<int(ExprId)>& cost_of) {
  const kernel::LoopSet rows = kernel::loop_set(nest.rows);
  std::vector<ExprId> later;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const kernel::Expr& expr = nest.exprs[id];
    if (expr.kind == kernel::ExprKind::Reduce && expr.range == range && (expr.loops & ~rows) == 0 && !is_done(id))
      later.push_back(expr.operands[0]);
  }
  for (const kernel::Store& store : nest.stores)
    if (!store.loops.empty() && store.loops[0] == range) later.push_back(store.value);

  const auto cost_from_kept = [&](ExprId root) {
    int cost = 0;
    descend(nest, range.loop, {root}, [&](ExprId id) {
      cost += has(kept, id) ? 1 : cost_of(id);
      return !has(kept, id);
    });
    return cost;
  };
  std::vector<ExprId> chosen;
  descend(nest, range.loop, std::move(later), [&](ExprId id) {
    const kernel::ExprKind kind = nest.exprs[id].kind;
    const bool is_index =
        kind == kernel::ExprKind::Counter || kind == kernel::ExprKind::Quotient || kind == kernel::ExprKind::Checked;
    if (has(kept, id)) return false;
    if (is_index || !has(computed, id)) return true;
    if (cost_from_kept(id) >= kCheapestKept) chosen.push_back(id);
    return false;
  });
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace thor::cpu
