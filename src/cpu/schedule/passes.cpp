#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/schedule/row_cache.h"
#include "cpu/schedule/section.h"
#include "cpu/schedule/square_transpose.h"
#include "nest/accumulator.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

using kernel::Expr;
using kernel::ExprKind;

/// What a row keeps between its passes should stay in the second-level cache.
constexpr Dim kMaxScratchBytes = Dim{512} << 10;
/// Beside a column up to this long, the columns to come are prefetched; in a longer one, its own next rows.
constexpr Dim kLongestCachedColumn = 64;
constexpr int kColumnLookahead = 12;
constexpr Dim kWidestNarrowMatrix = kPrefetchBytes / 4;

/// The running totals of the lanes of `elements`, in a logarithmic number of steps.
Value scan_lanes(kernel::Builder& builder, Reduction reduction, Value elements) {
  const kernel::Type type = builder.type(elements);
  const Value neutral = builder.constant(kernel::scan_identity(reduction, type.dtype), type.lanes);
  for (int distance = 1; distance < type.lanes; distance *= 2) {
    std::vector<int64_t> shifted(type.lanes);
    std::iota(shifted.begin(), shifted.end(), type.lanes - distance);
    const Value earlier = builder.shuffle(neutral, elements, std::move(shifted));
    elements = merge(builder, reduction, {earlier}, {elements}).value;
  }
  return elements;
}

}  // namespace

int Section::lanes_of(ExprId id) const {
  const kernel::Binding* vector = vector_binding();
  return vector != nullptr && kernel::contains(exprs[id].loops, vector->loop) ? vector->lanes : 1;
}

Section::Pass Section::open_pass(const kernel::Range& range, const LoopBody& body,
                                 const std::vector<ExprId>& reductions) {
  hoist(body.roots, range.loop, body.deeper_loops());
  Pass pass{range, !in_vector_loop_ && vectorization_.takes_lanes(range.loop, body)};
  pass.is_short = pass.takes_lanes && vectorization_.is_short(range.loop);
  if (pass.takes_lanes)
    pass.lanes = pass.is_short ? vectorization_.lanes() : vectorization_.unrolled_lanes(range.loop, body);

  if (pass.takes_lanes && !vectorization_.is_whole(range)) pass.tail = tail_of(range);
  const std::vector<ExprId> computed =
      contents(exprs, body.roots, kernel::only(range.loop), body.deeper_loops()).varying;
  for (const ExprId id : computed) {
    const Expr& expr = exprs[id];
    if (expr.kind == ExprKind::Scan)
      scan_carries_[id] =
          builder.variable(builder.constant(kernel::scan_identity(expr.reduction, expr.dtype), lanes_of(id)));
    if (const auto kept = kept_.find(id); open_passes_ == 0 && kept != kept_.end() && kept->second.range == range)
      pass.reused.push_back(id);
  }
  // A reduction that is the same for several rows runs before them, and must keep nothing for any one.
  const kernel::LoopSet rows = kernel::loop_set(nest.rows);
  if (open_passes_ == 0 && !reductions.empty() && exprs[reductions[0]].loops == rows)
    keep_for_later(pass, computed, reductions);
  plan_prefetches(pass, computed);
  return pass;
}

void Section::plan_prefetches(Pass& pass, const std::vector<ExprId>& computed) {
  pass.lookahead = lookahead;
  if (in_vector_loop_) {
    // Down a column. Strides of a power of two crowd one set of the first-level cache, so lines wait in the second.
    const int steps = exprs.extent(pass.range.loop) > kLongestCachedColumn ? kColumnLookahead : 0;
    pass.lookahead = {.loop = pass.range.loop, .steps = steps, .level = CacheLevel::Second};
    // In a narrow matrix, the columns to come are in the lines just read, so it is the next matrix that is fetched.
    const kernel::Binding* across = vector_binding();
    if (steps == 0 && lookahead.around && across != nullptr && exprs.extent(across->loop) <= kWidestNarrowMatrix)
      pass.lookahead = {.loop = lookahead.around, .level = CacheLevel::Second};
    return;
  }
  if (open_passes_ > 0 || !pass.takes_lanes || nest.rows.empty()) return;
  // While the second pass over a row computes, memory would be idle: it fetches the next row.
  bool reads_anything_new = false;
  for (const ExprId id : computed) {
    const Expr& expr = exprs[id];
    if (expr.kind != ExprKind::Load || (kernel::loop_set(nest.rows) & ~expr.loops) != 0) continue;
    const int earlier = passes_over_[id]++;
    reads_anything_new |= earlier == 0;
    if (earlier == 1 && exprs.stride(expr.index, nest.rows.back())) pass.next_row.push_back(id);
  }
  pass.lookahead.loads = reads_anything_new;
}

void Section::keep_for_later(Pass& pass, const std::vector<ExprId>& computed, const std::vector<ExprId>& reductions) {
  const auto is_done = [&](ExprId id) { return is_known(id) || std::ranges::find(reductions, id) != reductions.end(); };
  const auto cost_of = [&](ExprId id) {
    const Expr& expr = exprs[id];
    if (expr.kind == ExprKind::Reduce || expr.kind == ExprKind::Scan) return vectorization_.lanes() * 4;
    if (expr.kind != ExprKind::Load) return own_cost(expr);
    const std::optional<Dim> stride =
        pass.takes_lanes ? exprs.stride(expr.index, pass.range.loop) : lane_stride(expr.index);
    const bool is_turned = vectorization_.turning().find(expr.memory, expr.index, false) != nullptr;
    return is_turned || (stride && std::abs(*stride) <= 1) ? 1 : 16;
  };
  for (const ExprId id : worth_keeping(nest, pass.range, computed, pass.reused, is_done, cost_of)) {
    // Room for a whole last vector saves masking.
    const Dim elements = round_up(exprs.extent(pass.range.loop), vectorization_.lanes()) * lanes_of(id);
    if (kept_.contains(id) || scratch_in_use_ + elements * size_of(exprs[id].dtype) > kMaxScratchBytes) continue;
    kept_[id] = {pass.range, reserve_scratch(exprs[id].dtype, elements), lanes_of(id)};
    pass.saved.push_back(id);
  }
}

void Section::sweep(const Pass& pass, Value begin, Value end, Tail tail, const Body& body) {
  const LoopId loop = pass.range.loop;
  const int step = tail == Tail::None ? pass.lanes : vectorization_.lanes();
  ++open_passes_;
  const Lookahead outside = std::exchange(lookahead, pass.lookahead);
  sweep(loop, begin, end, step, tail, [&] {
    const auto offset = [&](const Kept& kept) { return builder.mul(first_counter(loop), builder.integer(kept.width)); };
    for (const ExprId id : pass.reused) {
      const Kept& kept = kept_.at(id);
      define(id, builder.load(kept.buffer, offset(kept), kept.width * step));
    }
    for (const ExprId id : pass.saved) {
      const Kept& kept = kept_.at(id);
      const Value elements = builder.splat(value(id), kept.width * step);
      builder.store(kept.buffer, offset(kept), elements);
    }
    for (const ExprId id : pass.next_row)
      if (step == pass.lanes && tail != Tail::Masked && leads_a_stream(id))
        prefetch(id, parameters.integer(exprs.stride(exprs[id].index, nest.rows.back()).value_or(0)),
                 CacheLevel::First);
    body();
  });
  lookahead = outside;
  --open_passes_;
}

Value Section::step_scan(ExprId scan) {
  const Expr& expr = exprs[scan];
  const Value carry = scan_carries_.at(scan);
  const auto combine = [&](Value a, Value b) { return merge(builder, expr.reduction, {a}, {b}).value; };
  const Value elements = builder.splat(value(expr.operands[0]), lanes_of(scan));
  if (vector_binding() == nullptr || vector_binding()->loop != expr.range.loop) {
    const Value total = combine(builder.get(carry), elements);
    builder.set(carry, total);
    return total;
  }
  // Each machine vector is scanned by itself, so only the carry links one to the next.
  const int width = vectorization_.lanes();
  std::vector<Value> pieces;
  Value carried = builder.get(carry);
  for (int first = 0; first < lanes(); first += width) {
    const Value local = scan_lanes(builder, expr.reduction, builder.slice(elements, first, width));
    pieces.push_back(combine(carried, local));
    carried = combine(carried, builder.slice(local, width - 1, 1));
  }
  builder.set(carry, carried);
  return concatenate(builder, std::move(pieces));
}

}  // namespace thor::cpu
