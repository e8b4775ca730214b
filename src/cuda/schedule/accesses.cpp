#include "cuda/schedule/accesses.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

namespace thor::cuda {

using namespace kernel;

namespace {

constexpr Dim kLargestBundleBytes = 64;
constexpr Dim kNarrowLimit = (Dim{1} << 31) - (Dim{1} << 20);

std::optional<LoopId> fastest_loop(const Expressions& exprs, const Index& index) {
  const Term* fastest = nullptr;
  for (const Term& term : index.terms) {
    if (exprs[term.expr].kind != ExprKind::Counter) continue;
    if (fastest == nullptr || std::abs(term.coefficient) < std::abs(fastest->coefficient)) fastest = &term;
  }
  return fastest != nullptr ? std::optional(exprs[fastest->expr].range.loop) : std::nullopt;
}

/// An upper bound on the elements that `index` reaches.
double footprint(const Expressions& exprs, const Index& index) {
  double count = 1;
  Index rest = index;
  for (const Term& term : index.terms) {
    // A remainder is spelled `i - n * (i / n)`, and takes `n` values.
    const Expr& quotient = exprs[term.expr];
    if (quotient.kind != ExprKind::Quotient || term.coefficient % quotient.number != 0) continue;
    const Index remainder = quotient.index - Index::of(term.expr) * quotient.number;
    Index without = rest + remainder * (term.coefficient / quotient.number);
    if (without.terms.size() + remainder.terms.size() != rest.terms.size()) continue;
    rest = std::move(without);
    count *= static_cast<double>(quotient.number);
  }
  for (const Term& term : rest.terms) count *= static_cast<double>(exprs.bounds(Index::of(term.expr)).high + 1);
  return std::min(count, static_cast<double>(exprs.iterations(exprs.loops(index))));
}

/// Whether every pass over a loop stops at the same place, so that a load which is valid in one is valid in all.
bool has_one_limit_per_loop(const Nest& nest) {
  std::map<LoopId, Range> ranges;
  const auto agrees = [&](const Range& range) { return ranges.emplace(range.loop, range).first->second == range; };
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == ExprKind::Reduce && !agrees(nest.exprs[id].range)) return false;
  return std::ranges::all_of(nest.stores, [&](const Store& store) { return std::ranges::all_of(store.loops, agrees); });
}

/// The bundle that starts at `first`, among the accesses that have none yet.
std::vector<size_t> bundle_from(const Expressions& exprs, const std::vector<Access>& accesses, const Access& first) {
  const Dim stride = first.fastest ? exprs.stride(first.index, *first.fastest).value_or(0) : 0;
  if (stride < 2 || stride * size_of(first.dtype) > kLargestBundleBytes) return {};
  std::vector<size_t> bundle;
  for (Dim place = 0; place < stride; ++place) {
    const auto member = std::ranges::find_if(accesses, [&](const Access& other) {
      const bool alike = first.store ? other.store && other.store->loops == first.store->loops
                                     : !other.store && exprs[other.load].operands.empty();
      return alike && other.bundle.empty() && other.memory == first.memory && other.index == first.index + place;
    });
    if (member == accesses.end()) return {};
    bundle.push_back(member - accesses.begin());
  }
  return bundle;
}

}  // namespace

std::vector<Access> accesses_of(const Nest& nest) {
  const Expressions& exprs = nest.exprs;
  std::vector<Access> accesses;
  for (ExprId id = 0; id < exprs.size(); ++id)
    if (const Expr& load = exprs[id]; load.kind == ExprKind::Load)
      accesses.push_back({id, nullptr, load.memory, load.dtype, load.index});
  for (const Store& store : nest.stores)
    accesses.push_back({kNoExpr, &store, store.memory, exprs[store.value].dtype, store.index});

  double largest = 0;
  double longest = 0;
  for (Access& access : accesses) {
    access.bytes = footprint(exprs, access.index) * size_of(access.dtype);
    access.fastest = fastest_loop(exprs, access.index);
    largest = std::max(largest, access.bytes);
    longest = std::max(longest, access.bytes / size_of(access.dtype));
  }
  for (Access& access : accesses) {
    access.is_major = 2 * access.bytes >= largest;
    access.is_streamed = 2 * access.bytes >= longest * size_of(access.dtype);
  }

  if (!has_one_limit_per_loop(nest)) return accesses;
  for (const Access& first : accesses) {
    const std::vector<size_t> bundle = bundle_from(exprs, accesses, first);
    for (const size_t member : bundle) accesses[member].bundle = bundle;
  }
  return accesses;
}

std::vector<LoopId> inner_loops(const Nest& nest) {
  std::vector<LoopId> loops;
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == ExprKind::Reduce) loops.push_back(nest.exprs[id].range.loop);
  for (const Store& store : nest.stores)
    for (const Range& range : store.loops) loops.push_back(range.loop);
  return loops;
}

bool has_scan(const Nest& nest) {
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == ExprKind::Scan) return true;
  return false;
}

LoopId most_contiguous(const Nest& nest, const std::vector<Access>& accesses, const std::vector<LoopId>& loops) {
  return std::ranges::max(loops, {}, [&](LoopId loop) {
    double bytes = 0;
    for (const Access& access : accesses) bytes += access.fastest == loop ? access.bytes : 0;
    return std::pair(bytes, nest.exprs.extent(loop));
  });
}

int code_cost(const Nest& nest, LoopSet loops) {
  int cost = 0;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    const LoopSet own = expr.kind == ExprKind::Reduce ? only(expr.range.loop) : 0;
    // A load or an accumulator also holds a register for long, and a wide value holds two.
    const int holding = expr.kind == ExprKind::Load || expr.kind == ExprKind::Reduce ? 3 : 0;
    if (((expr.loops | own) & loops) != 0) cost += (own_cost(expr) + holding) * (size_of(expr.dtype) == 8 ? 2 : 1);
  }
  return std::max(cost, 1);
}

bool has_narrow_indices(const Nest& nest) {
  const Expressions& exprs = nest.exprs;
  const auto fits = [&](const Index& index) {
    const Bounds bounds = exprs.bounds(index);
    return -kNarrowLimit < bounds.low && bounds.high < kNarrowLimit;
  };
  const auto range_fits = [&](const Range& range) {
    return exprs.extent(range.loop) < kNarrowLimit && (!range.limit || fits(*range.limit));
  };
  for (ExprId id = 0; id < exprs.size(); ++id) {
    const Expr& expr = exprs[id];
    const bool has_loop = expr.kind == ExprKind::Reduce || expr.kind == ExprKind::Scan;
    if (!fits(expr.index) || !fits(Index::of(id)) || (has_loop && !range_fits(expr.range))) return false;
  }
  return nest.row_count() < kNarrowLimit &&
         std::ranges::all_of(
             nest.stores,
             [&](const Store& store) { return fits(store.index) && std::ranges::all_of(store.loops, range_fits); });
}

}  // namespace thor::cuda
