#include "fusion/in_place.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "nest/rewriter.h"
#include "support/arithmetic.h"

namespace thor {
namespace {

using kernel::Bounds;
using kernel::Expr;
using kernel::ExprId;
using kernel::ExprKind;
using kernel::Index;
using kernel::LoopId;
using kernel::LoopSet;
using kernel::Nest;
using kernel::Store;

/// For each positive coefficient, from the largest down, the range of what it multiplies.
using Terms = std::map<Dim, Bounds, std::greater<>>;

/// A search that would try more multiples of one coefficient than this gives up.
constexpr Dim kMostTries = 3;

void add_terms(Terms& terms, const Nest& nest, const Index& index, Dim sign) {
  for (const kernel::Term& term : index.terms) {
    const Dim highest = nest.exprs.bounds(Index::of(term.expr)).high;
    Bounds& range = terms[std::abs(term.coefficient)];
    if (sign * term.coefficient > 0) range.high += highest;
    if (sign * term.coefficient < 0) range.low -= highest;
  }
}

bool may_sum_to(Dim target, Terms::const_iterator first, Terms::const_iterator end) {
  if (first == end) return target == 0;
  const auto& [coefficient, range] = *first++;
  Bounds rest;
  Dim divisor = coefficient;
  for (auto term = first; term != end; ++term) {
    rest = {rest.low + term->first * term->second.low, rest.high + term->first * term->second.high};
    divisor = std::gcd(divisor, term->first);
  }
  if (target % divisor != 0) return false;
  const Dim low = std::max(range.low, ceil_div(target - rest.high, coefficient));
  const Dim high = std::min(range.high, floor_div(target - rest.low, coefficient));
  if (high - low >= kMostTries) return true;
  for (Dim multiple = low; multiple <= high; ++multiple)
    if (may_sum_to(target - multiple * coefficient, first, end)) return true;
  return false;
}

/// Whether two indices could be equal, each in any iteration of its own nest.
bool may_meet(const Nest& first_nest, const Index& first, const Nest& second_nest, const Index& second) {
  Terms terms;
  add_terms(terms, first_nest, first, 1);
  add_terms(terms, second_nest, second, -1);
  return may_sum_to(second.offset - first.offset, terms.begin(), terms.end());
}

/// Whether the element at `index` could be read again once it is stored.
bool may_reread(const Nest& nest, const Index& index) {
  const LoopSet walked = nest.exprs.loops(index);
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    // A reduction that runs inside the store's loops, and over one of them again, would see a half-written row.
    const Expr& expr = nest.exprs[id];
    if (expr.kind == ExprKind::Reduce && kernel::contains(walked, expr.range.loop) &&
        (expr.loops & ~kernel::loop_set(nest.rows)) != 0)
      return true;
  }
  return group_stores(nest).size() > 1;
}

std::vector<Index> loads_of(const Nest& nest, int32_t buffer) {
  std::vector<Index> indices;
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == ExprKind::Load && nest.exprs[id].memory.id == buffer)
      indices.push_back(nest.exprs[id].index);
  return indices;
}

std::vector<LoopId> loops_around(const Nest& nest, const Store& store) {
  std::vector<LoopId> loops = nest.rows;
  for (const kernel::Range& range : store.loops) loops.push_back(range.loop);
  return loops;
}

}  // namespace

bool loads_from(const Nest& nest, int32_t buffer) { return !loads_of(nest, buffer).empty(); }

bool can_update_in_place(const Nest& nest, int32_t buffer) {
  const Store& store = *std::ranges::find(nest.stores, buffer, [](const Store& s) { return s.memory.id; });
  const std::vector<Index> loads = loads_of(nest, buffer);
  return loads.empty() ||
         (std::ranges::count(loads, store.index) == std::ssize(loads) && !may_reread(nest, store.index));
}

bool can_update_in_place(const std::vector<Nest>& sections, int32_t buffer) {
  for (const Nest& reader : sections) {
    for (const Index& load : loads_of(reader, buffer)) {
      for (const Nest& writer : sections) {
        for (const Store& store : writer.stores) {
          if (store.memory.id != buffer) continue;
          const bool is_own_element = &reader == &writer && load == store.index;
          if (is_own_element ? may_reread(writer, load) : may_meet(reader, load, writer, store.index)) return false;
        }
      }
    }
  }
  return true;
}

Dim count_stored(const std::vector<Nest>& sections, int32_t buffer) {
  Dim count = 0;
  for (const Nest& nest : sections)
    for (const Store& store : nest.stores)
      if (store.memory.id == buffer) count += nest.exprs.iterations(kernel::loop_set(loops_around(nest, store)));
  return count;
}

std::vector<Nest> stage_stores(std::vector<Nest>& sections, int32_t buffer, int32_t staging) {
  std::vector<Nest> moves;
  Dim staged = 0;
  for (Nest& nest : sections) {
    Nest move{nest.exprs, nest.rows};
    for (Store& store : nest.stores) {
      if (store.memory.id != buffer) continue;
      const std::vector<LoopId> loops = loops_around(nest, store);
      const auto place_in = [&](kernel::Expressions& exprs) {
        Index place;
        for (const LoopId loop : loops) place = place * exprs.extent(loop) + exprs.counter(loop);
        return place + staged;
      };
      const DType dtype = nest.exprs[store.value].dtype;
      const ExprId value = move.exprs.load({staging, true}, dtype, place_in(move.exprs), kernel::kNoExpr);
      move.stores.push_back({store.memory, store.index, value, store.loops});
      store.memory = {staging, true, true};
      store.index = place_in(nest.exprs);
      staged += nest.exprs.iterations(kernel::loop_set(loops));
    }
    if (!move.stores.empty()) moves.push_back(compact(move));
  }
  return moves;
}

}  // namespace thor
