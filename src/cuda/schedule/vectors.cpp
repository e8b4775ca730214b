#include "cuda/schedule/vectors.h"

#include <algorithm>
#include <numeric>

namespace thor::cuda {

using namespace kernel;

namespace {

/// Lanes copy code. Past this many additions a kernel is bound by arithmetic, and wide accesses gain nothing.
constexpr int kMaxVectorCost = 1024;
/// Lanes copy accumulators too.
constexpr int kMaxAccumulatorRegisters = 16;
/// An anchored row has a partial vector at each end, which must be a small part of it.
constexpr Dim kFewestAnchoredVectors = 16;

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

/// A major access, or a bundle of them, that runs through memory with no gaps.
struct Stream {
  Index start;
  int element_bytes = 0;
  int step_bytes = 0;
};

/// Empty if some major access that moves with `loop` cannot be wide.
std::vector<Stream> streams_along(const Nest& nest, const std::vector<Access>& accesses, LoopId loop) {
  if (contains(ragged_rows(nest), loop)) return {};
  std::vector<Stream> streams;
  for (const Access& access : accesses) {
    const std::optional<Dim> stride = nest.exprs.stride(access.index, loop);
    if (!access.is_major || stride == 0) continue;
    const int members = std::max(1, static_cast<int>(access.bundle.size()));
    if (stride != members || !access.memory.aligned) return {};
    const Access& first = members > 1 ? accesses[access.bundle.front()] : access;
    streams.push_back({first.index, size_of(access.dtype), members * size_of(access.dtype)});
  }
  return streams;
}

int most_lanes(const Nest& nest, const std::vector<Stream>& streams, LoopId loop) {
  int lanes = streams.empty() ? 1 : kWidestAccessBytes;
  for (const Stream& stream : streams)
    lanes = std::min(lanes, kWidestAccessBytes / std::gcd(kWidestAccessBytes, stream.step_bytes));
  const int cost = code_cost(nest, only(loop));
  const int registers = accumulator_registers(nest.exprs, loop);
  while (lanes > 1 && (lanes * cost > kMaxVectorCost || lanes * registers > kMaxAccumulatorRegisters)) lanes /= 2;
  return lanes;
}

bool are_aligned(const Nest& nest, const std::vector<Stream>& streams, LoopId loop, const Vectors& vectors) {
  return std::ranges::all_of(streams, [&](const Stream& stream) {
    const int wanted = std::gcd(kWidestAccessBytes, vectors.lanes * stream.step_bytes);
    return known_factor(nest.exprs, stream.start, loop, vectors) * stream.element_bytes >= wanted;
  });
}

/// The part of `start` that may not be a multiple of `lanes`, if it is the same all along a row.
std::optional<Index> anchor_of(const Nest& nest, const Index& start, LoopId loop, int lanes) {
  Index anchor{start.offset};
  for (const Term& term : start.terms) {
    if (term.coefficient % lanes == 0 || nest.exprs.as_counter(Index::of(term.expr)) == loop) continue;
    const Expr& expr = nest.exprs[term.expr];
    if (expr.kind != ExprKind::Counter || !contains(loop_set(nest.rows), expr.range.loop)) return std::nullopt;
    anchor.terms.push_back(term);
  }
  return anchor;
}

}  // namespace

int aligned_lanes(const Nest& nest, const std::vector<Access>& accesses, LoopId loop) {
  const std::vector<Stream> streams = streams_along(nest, accesses, loop);
  int lanes = most_lanes(nest, streams, loop);
  while (lanes > 1 && !are_aligned(nest, streams, loop, {lanes})) lanes /= 2;
  return lanes;
}

Vectors choose_vectors(const Nest& nest, const std::vector<Access>& accesses, LoopId loop) {
  const std::vector<Stream> streams = streams_along(nest, accesses, loop);
  Vectors plain{aligned_lanes(nest, accesses, loop)};
  const int lanes = most_lanes(nest, streams, loop);
  if (lanes == plain.lanes || nest.exprs.extent(loop) < kFewestAnchoredVectors * lanes) return plain;
  Vectors anchored{lanes, anchor_of(nest, streams.front().start, loop, lanes)};
  return are_aligned(nest, streams, loop, anchored) ? anchored : plain;
}

int known_factor(const Expressions& exprs, const Index& index, LoopId loop, const Vectors& vectors) {
  // The counter is a multiple of `lanes`, less the anchor.
  const Index rest = vectors.anchor ? index - *vectors.anchor * exprs.stride(index, loop).value_or(0) : index;
  Dim factor = std::gcd(rest.offset, Dim{kWidestAccessBytes});
  for (const Term& term : rest.terms) {
    const bool is_own = exprs.as_counter(Index::of(term.expr)) == loop;
    factor = std::gcd(factor, term.coefficient * (is_own ? vectors.lanes : 1));
  }
  return static_cast<int>(factor);
}

}  // namespace thor::cuda
