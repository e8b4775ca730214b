#include "nest/nest.h"

#include <algorithm>
#include <set>
#include <utility>

#include "support/format.h"

namespace thor::kernel {
namespace {

std::string name(const Expressions& exprs, ExprId id) {
  return exprs[id].kind == ExprKind::Counter ? format("i{}", exprs[id].range.loop) : format("%{}", id);
}

std::string describe(const Expressions& exprs, const Index& index) {
  std::vector<std::string> parts;
  for (const Term& term : index.terms)
    parts.push_back((term.coefficient == 1 ? "" : format("{} * ", term.coefficient)) + name(exprs, term.expr));
  if (index.offset != 0 || parts.empty()) parts.push_back(thor::to_string(index.offset));
  return join(parts, " + ");
}

std::string describe(const Expressions& exprs, const Range& range) {
  if (!range.limit) return format("i{} < {}", range.loop, exprs.extent(range.loop));
  return format("i{} < min({}, {})", range.loop, exprs.extent(range.loop), describe(exprs, *range.limit));
}

std::string describe(const Expressions& exprs, const Expr& expr) {
  std::vector<std::string> names;
  names.reserve(expr.operands.size());
  for (const ExprId operand : expr.operands) names.push_back(name(exprs, operand));
  const std::string operands = join(names);
  const std::string index = describe(exprs, expr.index);
  switch (expr.kind) {
    case ExprKind::Counter: return format("i{}", expr.range.loop);
    case ExprKind::Quotient: return format("({}) / {}", index, expr.number);
    case ExprKind::Checked: return format("check {} within {}", operands, expr.number);
    case ExprKind::Position: return format("position {}", index);
    case ExprKind::NonNegative: return format("{} >= 0", index);
    case ExprKind::Literal: return format("literal {}", expr.scalar());
    case ExprKind::Uniform: return format("uniform {}", expr.scalar());
    case ExprKind::Argument: return format("argument b{}", expr.memory.id);
    case ExprKind::Load:
      return format("load b{}[{}]{}{}", expr.memory.id, index, names.empty() ? "" : " if ", operands);
    case ExprKind::Elementwise: return format("{} {}", expr.op, operands);
    case ExprKind::After: return format("{} after {}", names[0], names[1]);
    case ExprKind::Reduce: return format("{} {} of {}", expr.reduction, describe(exprs, expr.range), operands);
    case ExprKind::Scan: return format("running {} along i{} of {}", expr.reduction, expr.range.loop, operands);
  }
  return {};
}

}  // namespace

LoopSet ragged_rows(const Nest& nest) {
  LoopSet rows = 0;
  const auto note = [&](const Range& range) { rows |= range.limit ? nest.exprs.loops(*range.limit) : 0; };
  for (ExprId id = 0; id < nest.exprs.size(); ++id) note(nest.exprs[id].range);
  for (const Store& store : nest.stores) std::ranges::for_each(store.loops, note);
  return rows;
}

std::vector<StoreGroup> group_stores(const Nest& nest) {
  std::vector<StoreGroup> groups;
  for (const Store& store : nest.stores) {
    const auto group = std::ranges::find_if(groups, [&](const StoreGroup& g) { return g[0]->loops == store.loops; });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&store);
  }
  return groups;
}

std::vector<ExprId> roots_of(const StoreGroup& stores) {
  std::vector<ExprId> roots;
  for (const Store* store : stores) {
    roots.push_back(store->value);
    for (const Term& term : store->index.terms) roots.push_back(term.expr);
  }
  return roots;
}

std::vector<ExprId> roots_of(const Nest& nest) {
  StoreGroup all;
  for (const Store& store : nest.stores) all.push_back(&store);
  return roots_of(all);
}

LoopContents contents(const Expressions& exprs, const std::vector<ExprId>& roots, LoopSet loops, LoopSet deeper) {
  // An expression is paired with those of its loops that are bound deeper down, since a reduction may rebind any loop.
  std::set<std::pair<ExprId, LoopSet>> seen;
  std::vector<std::pair<ExprId, LoopSet>> pending;
  const auto reach = [&](ExprId id, LoopSet bound) {
    if (seen.emplace(id, bound & exprs[id].loops).second) pending.emplace_back(id, bound & exprs[id].loops);
  };
  for (const ExprId root : roots) reach(root, deeper);

  LoopContents found;
  while (!pending.empty()) {
    const auto [id, bound] = pending.back();
    pending.pop_back();
    const Expr& expr = exprs[id];
    if (bound == 0 && (expr.loops & loops) == 0) {
      found.invariant.push_back(id);
      continue;
    }
    if (bound == 0) found.varying.push_back(id);
    const LoopSet own = expr.kind == ExprKind::Reduce ? only(expr.range.loop) : 0;
    for (const ExprId dependency : expr.dependencies()) reach(dependency, bound | own);
  }
  std::ranges::sort(found.invariant);
  std::ranges::sort(found.varying);
  return found;
}

int own_cost(const Expr& expr) {
  switch (expr.kind) {
    case ExprKind::Elementwise: return info(expr.op).cost;
    case ExprKind::Quotient: return 8;
    case ExprKind::Checked: return 6;
    case ExprKind::Position:
    case ExprKind::NonNegative:
    case ExprKind::Load:
    case ExprKind::Reduce:
    case ExprKind::Scan: return 1;
    case ExprKind::Counter:
    case ExprKind::Literal:
    case ExprKind::Uniform:
    case ExprKind::Argument:
    case ExprKind::After: return 0;
  }
  return 0;
}

double row_cost(const Nest& nest) {
  const auto repeats = [&](LoopSet loops) {
    return static_cast<double>(nest.exprs.iterations(loops & ~loop_set(nest.rows)));
  };
  double cost = 0;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    cost += own_cost(expr) * repeats(expr.loops | (expr.kind == ExprKind::Reduce ? only(expr.range.loop) : 0));
  }
  for (const Store& store : nest.stores) cost += repeats(nest.exprs.loops(store.index));
  return cost;
}

std::string to_string(const Nest& nest) {
  std::string text = "rows";
  for (const LoopId row : nest.rows) text += " " + describe(nest.exprs, Range{row});
  text += '\n';
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind != ExprKind::Counter) text += format("  %{} = {} : {}\n", id, describe(nest.exprs, expr), expr.dtype);
  }
  for (const Store& store : nest.stores) {
    text += "  ";
    for (const Range& range : store.loops) text += format("for {}: ", describe(nest.exprs, range));
    text += format("b{}[{}] = %{}\n", store.memory.id, describe(nest.exprs, store.index), store.value);
  }
  return text;
}

}  // namespace thor::kernel
