#include <algorithm>
#include <optional>
#include <utility>

#include "nest/reads.h"
#include "nest/rewriter.h"
#include "nest/transforms.h"

namespace thor::kernel {
namespace {

/// Scans, and searches for a position, need their counter as it is.
LoopSet ordered_loops(const Nest& nest) {
  LoopSet loops = 0;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind == ExprKind::Scan || (expr.kind == ExprKind::Reduce && finds_position(expr.reduction)))
      loops |= only(expr.range.loop);
  }
  return loops;
}

struct Split {
  LoopId loop;
  Dim inner_extent;
};

std::optional<Split> find_split(const Nest& nest) {
  if (nest.exprs.loop_count() == kMaxLoops) return std::nullopt;
  const LoopSet fixed = ordered_loops(nest) | limited_loops(nest);
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind != ExprKind::Quotient) continue;
    for (const Term& term : expr.index.terms) {
      const std::optional<LoopId> loop = nest.exprs.as_counter(Index::of(term.expr));
      if (!loop || contains(fixed, *loop) || expr.number % term.coefficient != 0) continue;
      const Dim period = std::abs(expr.number / term.coefficient);
      const Dim extent = nest.exprs.extent(*loop);
      if (period < extent && extent % period == 0) return Split{*loop, period};
    }
  }
  return std::nullopt;
}

struct Pair {
  LoopId outer;
  LoopId inner;
};

std::vector<std::vector<Range>> loop_lists(const Nest& nest) {
  std::vector<std::vector<Range>> lists(1);
  for (const LoopId row : nest.rows) lists[0].push_back({row});
  for (const Store& store : nest.stores) lists.push_back(store.loops);
  return lists;
}

bool reduces(const Expr& expr, LoopId loop) { return expr.kind == ExprKind::Reduce && expr.range.loop == loop; }

/// Whether `inner` runs directly inside `outer` wherever either runs.
bool always_nested(const Nest& nest, Pair pair) {
  for (const std::vector<Range>& list : loop_lists(nest)) {
    const auto outer = std::ranges::find(list, pair.outer, &Range::loop);
    const auto inner = std::ranges::find(list, pair.inner, &Range::loop);
    if (outer == list.end() ? inner != list.end() : inner == list.end() || inner != outer + 1) return false;
  }
  const auto is_inner = [&](ExprId id) { return reduces(nest.exprs[id], pair.inner); };
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    const bool has_inner = std::ranges::any_of(expr.operands, is_inner);
    if (has_inner != reduces(expr, pair.outer)) return false;
    if (has_inner && nest.exprs[expr.operands[0]].reduction != expr.reduction) return false;
  }
  return std::ranges::none_of(nest.stores, is_inner, &Store::value);
}

bool walks_as_one(const Nest& nest, Pair pair) {
  const auto agrees = [&](const Index& index) {
    Dim outer = 0;
    Dim inner = 0;
    for (const Term& term : index.terms) {
      const std::optional<LoopId> loop = nest.exprs.as_counter(Index::of(term.expr));
      if (loop == pair.outer) outer = term.coefficient;
      if (loop == pair.inner) inner = term.coefficient;
    }
    return outer == inner * nest.exprs.extent(pair.inner);
  };
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (!agrees(expr.index) || (expr.range.limit && !agrees(*expr.range.limit))) return false;
  }
  return std::ranges::all_of(nest.stores, agrees, &Store::index);
}

std::optional<Pair> find_merge(const Nest& nest) {
  std::vector<Pair> candidates;
  for (const std::vector<Range>& list : loop_lists(nest))
    for (size_t k = 1; k < list.size(); ++k) candidates.push_back({list[k - 1].loop, list[k].loop});
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind == ExprKind::Reduce && nest.exprs[expr.operands[0]].kind == ExprKind::Reduce)
      candidates.push_back({expr.range.loop, nest.exprs[expr.operands[0]].range.loop});
  }
  const LoopSet ordered = ordered_loops(nest);
  const LoopSet limited = limited_loops(nest);
  for (const Pair pair : candidates) {
    if (pair.outer == pair.inner || contains(ordered, pair.outer) || contains(ordered | limited, pair.inner)) continue;
    if (walks_as_one(nest, pair) && always_nested(nest, pair)) return pair;
  }
  return std::nullopt;
}

}  // namespace

Nest split_divided_loops(Nest nest) {
  while (const std::optional<Split> split = find_split(nest)) {
    Nest next = blank_like(nest);
    const LoopId outer = split->loop;
    const LoopId inner = next.exprs.add_loop(split->inner_extent);
    next.exprs.set_extent(outer, nest.exprs.extent(outer) / split->inner_extent);
    const Index start = next.exprs.counter(outer) * split->inner_extent;
    Rewriter rewriter(nest, next);
    rewriter.replace(outer, {{outer, inner}, start + next.exprs.counter(inner)});
    rewriter.copy_all();
    nest = compact(next);
  }
  return nest;
}

Nest merge_loops(Nest nest) {
  while (const std::optional<Pair> pair = find_merge(nest)) {
    Nest next = blank_like(nest);
    const Dim inner_extent = nest.exprs.extent(pair->inner);
    next.exprs.set_extent(pair->outer, nest.exprs.extent(pair->outer) * inner_extent);
    // Every index is a multiple of `outer * inner_extent + inner`, which is the new counter.
    Rewriter rewriter(nest, next);
    rewriter.replace(pair->outer, {{pair->outer}, {}, inner_extent});
    rewriter.replace(pair->inner, {{}, next.exprs.counter(pair->outer)});
    rewriter.copy_all();
    nest = compact(next);
  }
  return nest;
}

}  // namespace thor::kernel
