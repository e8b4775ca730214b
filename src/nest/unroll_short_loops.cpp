#include <algorithm>
#include <optional>
#include <utility>

#include "nest/rewriter.h"
#include "nest/transforms.h"

namespace thor::kernel {
namespace {

/// Unrolling stops where a nest's code would cost more additions than this, to bound compile time.
constexpr Dim kMaxCodeCost = 1200;
/// Unrolling makes accesses strided, and those take much code.
constexpr Dim kAccessCost = 20;

Dim code_cost(const Nest& nest, LoopSet depending_on) {
  Dim cost = 0;
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if ((nest.exprs[id].loops & depending_on) != 0)
      cost += nest.exprs[id].kind == ExprKind::Load ? kAccessCost : own_cost(nest.exprs[id]);
  return cost + kAccessCost * std::ssize(nest.stores);
}

bool has_room(const Nest& nest, LoopId loop) {
  return code_cost(nest, ~LoopSet{0}) + code_cost(nest, only(loop)) * (nest.exprs.extent(loop) - 1) <= kMaxCodeCost;
}

bool can_unroll(const Nest& nest, LoopId loop) {
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.range.loop == loop && (expr.kind == ExprKind::Scan || expr.range.limit)) return false;
  }
  const auto limits = [&](const Range& range) { return range.loop == loop && range.limit; };
  return has_room(nest, loop) && std::ranges::none_of(nest.stores, [&](const Store& store) {
           return std::ranges::any_of(store.loops, limits);
         });
}

/// The reductions over one loop, all of which should be written out.
std::vector<ExprId> find_short_reductions(const Nest& nest, Dim longest_nested) {
  std::vector<ExprId> found;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind != ExprKind::Reduce) continue;
    if (!found.empty() && nest.exprs[found[0]].range.loop != expr.range.loop) continue;
    const bool nested = (expr.loops & ~loop_set(nest.rows)) != 0;
    if (nest.exprs.extent(expr.range.loop) <= (nested ? longest_nested : kShortExtent) &&
        can_unroll(nest, expr.range.loop))
      found.push_back(id);
  }
  return found;
}

/// Whether the iterations of the row loop `loop` would share real work if they ran side by side.
bool repeats_work(const Nest& nest, LoopId loop) {
  const LoopSet other_rows = loop_set(nest.rows) & ~only(loop);
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    const bool computes = expr.kind == ExprKind::Elementwise || expr.kind == ExprKind::Reduce;
    if (computes && other_rows != 0 && (expr.loops & loop_set(nest.rows)) == other_rows) return true;
  }
  return false;
}

bool has_inner_loops(const Nest& nest) {
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == ExprKind::Reduce) return true;
  return std::ranges::any_of(nest.stores, [](const Store& store) { return !store.loops.empty(); });
}

bool is_contiguous_in_some_load(const Nest& nest, LoopId loop) {
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == ExprKind::Load && nest.exprs.stride(nest.exprs[id].index, loop) == 1) return true;
  return false;
}

std::optional<LoopId> find_short_loop(const Nest& nest) {
  const auto is_short = [&](LoopId loop) { return nest.exprs.extent(loop) <= kShortExtent && can_unroll(nest, loop); };
  for (const LoopId row : nest.rows) {
    const bool innermost = row == nest.rows.back() && nest.rows.size() > 1 && !has_inner_loops(nest);
    if ((innermost || is_contiguous_in_some_load(nest, row) || repeats_work(nest, row)) && is_short(row) &&
        (nest.rows.size() > 1 || has_inner_loops(nest)))
      return row;
  }
  for (const Store& store : nest.stores)
    if (!store.loops.empty() && is_short(store.loops.back().loop)) return store.loops.back().loop;
  return std::nullopt;
}

Nest unroll_reductions(const Nest& nest, std::vector<ExprId> reductions) {
  Nest next = blank_like(nest);
  Rewriter rewriter(nest, next);
  rewriter.unroll(std::move(reductions));
  rewriter.copy_all();
  return compact(next);
}

Nest unroll_loop(const Nest& nest, LoopId loop) {
  Nest next = blank_like(nest);
  for (Dim k = 0; k < nest.exprs.extent(loop); ++k) {
    Rewriter rewriter(nest, next);
    rewriter.fix(loop, k);
    for (const Store& store : nest.stores) {
      const bool inside = contains(loop_set(nest.rows), loop) ||
                          std::ranges::find(store.loops, loop, &Range::loop) != store.loops.end();
      if (inside || k == 0) rewriter.copy(store);
    }
  }
  return compact(next);
}

}  // namespace

Nest unroll_short_loops(Nest nest, Dim longest_nested) {
  for (;;) {
    if (std::vector<ExprId> reductions = find_short_reductions(nest, longest_nested); !reductions.empty()) {
      nest = unroll_reductions(nest, std::move(reductions));
    } else if (const std::optional<LoopId> loop = find_short_loop(nest)) {
      nest = unroll_loop(nest, *loop);
    } else {
      return nest;
    }
    nest = merge_loops(std::move(nest));
  }
}

}  // namespace thor::kernel
