#include "cuda/contraction/band.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "cuda/contraction/axis.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// More than the rows that pad a tile of queries.
constexpr Dim kOverhang = 256;

/// One bound of a mask, as the first key that it keeps or the first that it no longer does.
struct Limit {
  const Mask* mask;
  bool is_end;
  Band::Edge edge;
  bool is_tight;  ///< Otherwise it is widened to hold for the whole batch.
};

/// A tile of queries must be an interval of the loop that `bounds` depend on.
void isolate_query_loop(const Expressions& exprs, const std::vector<Index>& bounds, Attention& attention) {
  std::optional<LoopId> longest;
  for (const Index& bound : bounds)
    for (const LoopId loop : attention.queries)
      if (contains(exprs.loops(bound), loop) && (!longest || exprs.extent(loop) > exprs.extent(*longest)))
        longest = loop;
  if (!longest) return;
  std::erase(attention.queries, *longest);
  attention.batch.insert(attention.batch.end(), attention.queries.begin(), attention.queries.end());
  attention.queries = {*longest};
}

std::optional<Limit> as_limit(const Expressions& exprs, const Attention& attention, const Mask& mask, Index bound) {
  const auto take = [&](LoopId loop) {
    const Dim coefficient = exprs.stride(bound, loop).value_or(0);
    std::erase_if(bound.terms, [&](const Term& term) { return contains(exprs[term.expr].loops, loop); });
    return coefficient;
  };
  const Dim per_key = take(attention.keys);
  const Dim per_query = attention.queries.size() == 1 ? take(attention.queries[0]) : 0;
  const Dim rest = exprs.bounds(bound).high;
  const Dim reach = std::abs(rest) + std::abs(per_query) * (extent_of(exprs, attention.queries) + kOverhang);
  if (std::abs(per_key) != 1 || reach > kLongestAxis) return std::nullopt;
  const Band::Edge edge = per_key < 0 ? Band::Edge{rest + 1, per_query} : Band::Edge{-rest, -per_query};
  return Limit{&mask, per_key < 0, edge, bound.is_constant()};
}

/// Whether `mask` loads something for each score.
bool reads_a_matrix(const Expressions& exprs, const Attention& attention, const Mask& mask) {
  return std::ranges::any_of(loads_of(exprs, mask.condition), [&](ExprId load) {
    return contains(exprs[load].loops, attention.keys) && (exprs[load].loops & loop_set(attention.queries)) != 0;
  });
}

}  // namespace

Band find_band(const Expressions& exprs, Attention& attention) {
  const std::vector<Mask> masks = find_masks(exprs, attention);
  for (const Mask& mask : masks) isolate_query_loop(exprs, bounds_of(exprs, mask), attention);
  std::vector<Limit> limits;
  for (const Mask& mask : masks)
    for (const Index& bound : bounds_of(exprs, mask))
      if (const std::optional<Limit> limit = as_limit(exprs, attention, mask, bound)) limits.push_back(*limit);

  // On each side, the limit that leaves the fewest keys to the middle query.
  Band band{.end = {exprs.extent(attention.keys), 0}};
  const Dim middle = extent_of(exprs, attention.queries) / 2;
  std::vector<Limit> chosen;
  for (const bool is_end : {false, true}) {
    const auto looseness = [&](const Limit& limit) {
      return std::pair(limit.is_end != is_end, (limit.edge.offset + limit.edge.slope * middle) * (is_end ? 1 : -1));
    };
    const auto best = std::ranges::min_element(limits, {}, looseness);
    if (best == limits.end() || best->is_end != is_end) continue;
    (is_end ? band.end : band.begin) = best->edge;
    band.needs_finite_keys |= best->mask->needs_finite_keys;
    chosen.push_back(*best);
  }

  for (const Mask& mask : masks) {
    const auto is_its_edge = [&](const Limit& limit) { return limit.mask == &mask && limit.is_tight; };
    if (equals_its_bounds(exprs, mask) &&
        std::ranges::count_if(chosen, is_its_edge) == std::ssize(bounds_of(exprs, mask))) {
      band.absorbed.push_back(mask);
    } else if (!reads_a_matrix(exprs, attention, mask)) {
      band.filters.push_back(mask);
      band.needs_finite_keys |= mask.needs_finite_keys;
    }
  }
  // The kernel drops the whole band if it finds a key that is not finite.
  if (band.needs_finite_keys) band.absorbed.clear();
  return band;
}

}  // namespace thor::cuda
