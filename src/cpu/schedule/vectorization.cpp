#include "cpu/schedule/vectorization.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

using kernel::Expr;
using kernel::ExprKind;
using kernel::LoopSet;
using kernel::only;

// In instructions.
constexpr double kLoopOverhead = 2;
constexpr double kFoldCost = 40;  // Merging a reduction's lanes is a chain of slow shuffles.
constexpr double kLaneScanCost = 10;
/// In additions: less than the call itself costs.
constexpr double kSlightCost = 512;

/// Longer bodies overlap enough work by themselves, and unrolling them only slows compilation.
constexpr int kMaxUnrolledCost = 400;
/// Four copies of a body this small fit in sixteen registers.
constexpr int kSmallBodyCost = 16;
constexpr int kMaxLanes = 64;
constexpr size_t kLightPassSize = 6;

bool is_irregular(const Nest& nest, const kernel::Index& index, LoopId loop) {
  const std::optional<Dim> stride = nest.exprs.stride(index, loop);
  return !stride || *stride < -1 || *stride > kLongestShuffledStride;
}

bool is_field_of_word(const Nest& nest, const Expr& load, LoopId loop) {
  return load.operands.empty() && records_fit_words(load.dtype, nest.exprs.stride(load.index, loop).value_or(0));
}

bool has_unit_stride(const Nest& nest, const kernel::Index& index) {
  const auto is_unit = [&](const kernel::Term& term) {
    return nest.exprs[term.expr].kind == ExprKind::Counter && std::abs(term.coefficient) == 1;
  };
  return index.is_constant() || std::ranges::any_of(index.terms, is_unit);
}

/// Fills a register with the widest type that the nest computes in.
int choose_lanes(const Nest& nest, Isa isa) {
  std::vector<bool> is_index(nest.exprs.size());  // These are narrowed as soon as they are checked.
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == ExprKind::Checked && isa != Isa::Avx512) is_index[nest.exprs[id].operands[0]] = true;
  int bytes = 1;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    if (is_index[id]) continue;
    const Expr& expr = nest.exprs[id];
    const bool is_data = expr.kind == ExprKind::Load || expr.kind == ExprKind::Elementwise;
    const bool varies_inside =
        (expr.loops & ~kernel::loop_set(nest.rows)) != 0 || expr.loops == kernel::loop_set(nest.rows);
    if (is_data && varies_inside) bytes = std::max(bytes, is_narrow_float(expr.dtype) ? 4 : size_of(expr.dtype));
    if (expr.kind == ExprKind::Load && !has_unit_stride(nest, expr.index)) bytes = std::max(bytes, 4);
  }
  // Only AVX-512 masks narrow elements; elsewhere a tail costs a branch for each lane.
  return vector_bytes(isa) / std::max(bytes, isa == Isa::Avx512 ? 2 : 4);
}

}  // namespace

bool is_slight(const Nest& nest) { return row_cost(nest) * static_cast<double>(nest.row_count()) < kSlightCost; }

LoopSet LoopBody::deeper_loops() const {
  LoopSet loops = 0;
  for (const StoreGroup& group : stores)
    for (const kernel::Range& range : group[0]->loops | std::views::drop(depth)) loops |= only(range.loop);
  return loops;
}

Vectorization::Vectorization(const Nest& nest, Isa isa)
    : nest_(nest), isa_(isa), is_slight_(is_slight(nest)), lanes_(choose_lanes(nest, isa)) {
  const LoopBody body = LoopBody::of_rows(nest);
  const LoopSet rows = kernel::loop_set(nest.rows);
  double best = body_cost(rows, body, std::nullopt);
  if (is_slight_ && std::isfinite(best)) return;
  const LoopSet ragged = ragged_rows(nest);
  Turning best_turning;
  for (const LoopId row : std::views::reverse(nest.rows)) {
    if (kernel::contains(ragged, row)) continue;
    turning_ = is_slight_ ? Turning{} : plan_turning(nest, row, isa, lanes_);
    const Dim extent = nest.exprs.extent(row);
    const double vectors = static_cast<double>(ceil_div(extent, lanes_)) / static_cast<double>(extent);
    const double cost = (body_cost(rows, body, row) + turning_.cost) * vectors;
    if (cost >= best) continue;
    best = cost;
    vector_row_ = row;
    best_turning = turning_;
  }
  turning_ = std::move(best_turning);
}

double Vectorization::access_cost(const Expr& load, std::optional<LoopId> vector) const {
  const bool is_turned = load.operands.empty() && turning_.find(load.memory, load.index, false) != nullptr;
  return is_turned ? 0 : access_cost(load.index, vector);
}

double Vectorization::access_cost(const kernel::Store& store, std::optional<LoopId> vector) const {
  return turning_.find(store.memory, store.index, true) != nullptr ? 0 : access_cost(store.index, vector);
}

double Vectorization::access_cost(const kernel::Index& index, std::optional<LoopId> vector) const {
  if (!vector) return 0;
  if (is_irregular(nest_, index, *vector)) return 2 * lanes_;
  const Dim stride = nest_.exprs.stride(index, *vector).value_or(0);
  return stride == 0 || stride == 1 ? 0 : 2;
}

/// Infinite if nothing would be vectorised.
double Vectorization::body_cost(LoopSet loops, const LoopBody& body, std::optional<LoopId> vector) const {
  double cost = kLoopOverhead;
  bool is_leaf = true;
  const auto nested = [&](LoopId loop, const LoopBody& inner) {
    is_leaf = false;
    if (vector) return static_cast<double>(nest_.exprs.extent(loop)) * body_cost(only(loop), inner, vector);
    const Costs costs = loop_costs(loop, inner);
    return std::min(costs.vector, costs.scalar);
  };
  for (const ExprId id : contents(nest_.exprs, body.roots, loops, body.deeper_loops()).varying) {
    const Expr& expr = nest_.exprs[id];
    cost += own_cost(expr);
    if (expr.kind == ExprKind::Load) cost += access_cost(expr, vector);
    if (expr.kind == ExprKind::Scan && expr.range.loop == vector) cost += kLaneScanCost;
    if (expr.kind == ExprKind::Reduce) cost += nested(expr.range.loop, {expr.operands});
  }
  for (const StoreGroup& group : body.stores) {
    if (body.depth < group[0]->loops.size()) {
      cost += nested(group[0]->loops[body.depth].loop, body.inside(group));
      continue;
    }
    for (const kernel::Store* store : group) cost += 1 + 2 * access_cost(*store, vector);
  }
  return is_leaf && !vector ? std::numeric_limits<double>::infinity() : cost;
}

Vectorization::Costs Vectorization::loop_costs(LoopId loop, const LoopBody& body) const {
  const Dim extent = nest_.exprs.extent(loop);
  const double fold = body.stores.empty() ? kFoldCost : 0;
  return {.vector = static_cast<double>(ceil_div(extent, lanes_)) * body_cost(only(loop), body, loop) + fold,
          .scalar = static_cast<double>(extent) * body_cost(only(loop), body, std::nullopt)};
}

bool Vectorization::is_short(LoopId loop) const {
  const Dim extent = nest_.exprs.extent(loop);
  return !is_slight_ && !nest_.rows.empty() && extent <= Dim{8} * lanes_ &&
         (extent >= lanes_ || isa_ == Isa::Avx512 || nest_.row_count() >= lanes_);
}

bool Vectorization::is_whole(const kernel::Range& range) const {
  const bool is_long = !is_slight_ && !nest_.rows.empty() && !is_short(range.loop);
  return is_long && !range.limit && nest_.exprs.extent(range.loop) % kMaxLanes == 0;
}

/// Only AVX-512's masks are cheap. AMD's AVX2 takes some twenty cycles over a masked store, and SSE4 has none.
bool Vectorization::overlaps(const kernel::Range& range) const {
  const bool runs_often = std::ranges::any_of(nest_.rows, [&](LoopId row) { return row != range.loop; });
  if (isa_ == Isa::Avx512 || is_slight_ || !runs_often) return false;
  if (range.limit || nest_.exprs.extent(range.loop) < lanes_) return false;
  for (ExprId id = 0; id < nest_.exprs.size(); ++id) {
    const Expr& expr = nest_.exprs[id];
    if (expr.kind == ExprKind::Scan && expr.range.loop == range.loop) return false;
    if (expr.kind == ExprKind::Load && expr.memory.written) return false;
  }
  return true;
}

std::optional<int> Vectorization::spanning_lanes(int unrolled) const {
  if (isa_ != Isa::Avx512 || !vector_row_ || is_slight_ || !turning_.turns.empty()) return std::nullopt;
  const Dim extent = nest_.exprs.extent(*vector_row_);
  if (extent <= lanes_ || extent >= unrolled) return std::nullopt;
  for (ExprId id = 0; id < nest_.exprs.size(); ++id)
    if (nest_.exprs[id].kind == ExprKind::Reduce && kernel::contains(nest_.exprs[id].loops, *vector_row_))
      return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(extent)));
  return std::nullopt;
}

bool Vectorization::takes_lanes(LoopId loop, const LoopBody& body) const {
  const Costs costs = loop_costs(loop, body);
  return costs.vector <= costs.scalar;
}

int Vectorization::unrolled_lanes(LoopId loop, const LoopBody& body) const {
  const kernel::Expressions& exprs = nest_.exprs;
  std::vector<bool> needed(exprs.size());
  for (const ExprId root : body.roots) needed[root] = true;
  int code = 0;
  int most_vectors = 4;
  bool has_polynomial = false;  // Its chain of multiply-adds is worth overlapping, even at the price of spills.
  for (ExprId id = exprs.size() - 1; id >= 0; --id) {
    const Expr& expr = exprs[id];
    if (!needed[id] || !kernel::contains(expr.loops, loop)) continue;
    for (const ExprId dependency : expr.dependencies()) needed[dependency] = true;
    if (expr.kind == ExprKind::Load && access_cost(expr, loop) > 0) {
      if (!is_field_of_word(nest_, expr, loop)) return lanes_;
      most_vectors = 2;
    }
    code += own_cost(expr);
    has_polynomial |= is_float(expr.dtype) && own_cost(expr) >= info(Op::Exp).cost;
  }
  for (const StoreGroup& group : body.stores)
    for (const kernel::Store* store : group)
      if (access_cost(*store, loop) > 0) return lanes_;
  // A light pass that only stores has no chain to overlap, and compile time follows the size of the code.
  if (body.depth > 0 && contents(exprs, body.roots, only(loop)).varying.size() <= kLightPassSize) return lanes_ * 2;
  const bool takes_four = isa_ == Isa::Avx512 || code <= kSmallBodyCost || (isa_ == Isa::Avx2 && has_polynomial);
  const int vectors = code > kMaxUnrolledCost ? 1 : takes_four ? 4 : 2;
  return std::min(lanes_ * std::min(vectors, most_vectors), kMaxLanes);
}

}  // namespace thor::cpu
