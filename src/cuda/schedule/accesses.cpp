#include "cuda/schedule/accesses.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace thor::cuda {

using namespace kernel;

namespace {

/// Lanes copy code. Past this many additions a kernel is bound by arithmetic, and wide accesses gain nothing.
constexpr int kMaxVectorCost = 1024;
/// Lanes copy accumulators too.
constexpr int kMaxAccumulatorRegisters = 16;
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

/// The registers that reductions hold for each lane of `loop`.
int accumulator_registers(const Expressions& exprs, LoopId loop) {
  int registers = 0;
  for (ExprId id = 0; id < exprs.size(); ++id) {
    const Expr& expr = exprs[id];
    if (expr.kind != ExprKind::Reduce || !contains(expr.loops | only(expr.range.loop), loop)) continue;
    registers += (size_of(exprs[expr.operands[0]].dtype) == 8 ? 2 : 1) + (finds_position(expr.reduction) ? 1 : 0);
  }
  return registers;
}

}  // namespace

std::vector<Access> accesses_of(const Nest& nest) {
  const Expressions& exprs = nest.exprs;
  std::vector<Access> accesses;
  for (ExprId id = 0; id < exprs.size(); ++id)
    if (exprs[id].kind == ExprKind::Load) accesses.push_back({id, exprs[id].memory, exprs[id].dtype, exprs[id].index});
  for (const Store& store : nest.stores)
    accesses.push_back({kNoExpr, store.memory, exprs[store.value].dtype, store.index});

  double largest = 0;
  for (Access& access : accesses) {
    access.bytes = footprint(exprs, access.index) * size_of(access.dtype);
    access.fastest = fastest_loop(exprs, access.index);
    largest = std::max(largest, access.bytes);
  }
  for (Access& access : accesses) access.is_major = 2 * access.bytes >= largest;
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

int common_factor(const Expressions& exprs, const Index& index, LoopId loop, int lanes) {
  Dim factor = std::gcd(index.offset, Dim{lanes});
  for (const Term& term : index.terms)
    if (exprs.as_counter(Index::of(term.expr)) != loop) factor = std::gcd(factor, term.coefficient);
  return static_cast<int>(factor);
}

int vector_lanes(const Nest& nest, const std::vector<Access>& accesses, LoopId loop) {
  if (contains(ragged_rows(nest), loop)) return 1;
  int lanes = kWidestAccessBytes;
  bool gains = false;
  for (const Access& access : accesses) {
    const std::optional<Dim> stride = nest.exprs.stride(access.index, loop);
    if (!access.is_major || stride == 0) continue;
    if (stride != 1 || !access.memory.aligned) return 1;
    lanes = common_factor(nest.exprs, access.index, loop, std::min(lanes, kWidestAccessBytes / size_of(access.dtype)));
    gains = true;
  }
  const int cost = code_cost(nest, only(loop));
  const int registers = accumulator_registers(nest.exprs, loop);
  while (lanes > 1 && (lanes * cost > kMaxVectorCost || lanes * registers > kMaxAccumulatorRegisters)) lanes /= 2;
  return gains ? lanes : 1;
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
