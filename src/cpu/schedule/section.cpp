#include "cpu/schedule/section.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "support/arithmetic.h"

namespace thor::cpu {

using kernel::Opcode;

Section::Section(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, Isa isa, Reach reach)
    : VectorAccess(builder, parameters, nest, reach), vectorization_(nest, isa) {
  const std::optional<LoopId> row = vectorization_.vector_row();
  if (row) row_lanes_ = vectorization_.unrolled_lanes(*row, LoopBody::of_rows(nest));
  if (row && !is_slight(nest)) interior_ = find_interior(nest, *row);
  // Between the borders of a short row, a step of several vectors would seldom fit.
  if (row && !interior_.guards.empty() && vectorization_.is_short(*row))
    row_lanes_ = std::min(row_lanes_, 2 * vectorization_.lanes());
  tiling_ = choose_tiling(nest, vectorization_, row_lanes_);
  if (streams && !has_aligned_rows(nest, isa)) {
    aligns_rows_ = row && interior_.guards.empty() && can_align_rows(nest, *row, row_lanes_);
    streams = false;
  }
  if (tiling_.is_transposing) lookahead.loop = tiling_.tiled[0].loop;
  if (tiling_.is_transposing && reach == Reach::Streamed)
    lookahead = {.loop = lookahead.loop, .steps = 2, .level = CacheLevel::Second};
}

void Section::build(Dim first_task) {
  const Value first = parameters.integer(first_task);
  const Value begin = builder.max(builder.sub(builder.special(Opcode::TaskBegin), first), builder.integer(0));
  const Value limit = builder.sub(builder.special(Opcode::TaskEnd), first);
  const Value end = builder.min(limit, parameters.integer(tiling_.tasks));
  builder.loop(begin, end, builder.integer(1), [&](Value task) { run_task(task); });
}

void Section::run_task(Value task) {
  size_t digits = tiling_.outer.size() + tiling_.tiled.size();
  const auto next_digit = [&](Dim base) {
    if (--digits == 0) return task;
    const Value count = parameters.integer(base);
    const Value rest = builder.apply(Opcode::Div, {task, count});
    return builder.sub(std::exchange(task, rest), builder.mul(rest, count));
  };
  std::vector<Span> tile(tiling_.tiled.size());
  for (size_t level = tile.size(); level-- > 0;) {
    const TiledLoop tiled = tiling_.tiled[level];
    const Value block = parameters.integer(tiled.block);
    const Value begin = builder.mul(next_digit(tiled.count), block);
    tile[level] = block_from(begin, block, extent(tiled.loop), tiled.least);
  }
  std::map<LoopId, Value> counters;
  for (const LoopId loop : std::views::reverse(tiling_.outer)) counters[loop] = next_digit(exprs.extent(loop));
  for (const LoopId loop : tiling_.outer) bind({loop, counters[loop]});
  reserve_turns();
  turn_all(/*spanning_tile=*/true, /*stores=*/false, tile);
  if (tiling_.streamed.empty()) {
    run_tiles(0, tile);
  } else if (exprs[tiling_.streamed[0]].kind == kernel::ExprKind::Scan) {
    scan_columns(tile);
  } else {
    run_columns(tile);
  }
  turn_all(/*spanning_tile=*/true, /*stores=*/true, tile);
  for (size_t k = 0; k < tiling_.outer.size(); ++k) unbind();
}

void Section::run_tiles(size_t level, const std::vector<Span>& tile) {
  const LoopBody body = LoopBody::of_rows(nest);
  if (level == tiling_.tiled.size()) {
    const Dim outside_the_row = scratch_in_use_;
    passes_over_.clear();
    run_body(body);
    kept_.clear();
    scratch_in_use_ = outside_the_row;
    return;
  }

  const LoopId loop = tiling_.tiled[level].loop;
  hoist(body.roots, loop, body.deeper_loops() | kernel::only(tiling_.tiled.back().loop));
  if (loop != vectorization_.vector_row())
    return sweep(loop, tile[level].begin, tile[level].end, 1, Tail::None, [&] { run_tiles(level + 1, tile); });
  const Turning& turning = vectorization_.turning();
  if (turning.turns.empty() || turning.down) return run_vector_row(tile);
  const Value block = builder.integer(turning.block);
  const Dim least = vectorization_.lanes();
  builder.loop(tile[level].begin, builder.sub(tile[level].end, builder.integer(least - 1)), block, [&](Value begin) {
    std::vector<Span> part = tile;
    part[level] = block_from(begin, block, tile[level].end, least);
    run_vector_row(part);
  });
}

void Section::run_vector_row(const std::vector<Span>& tile) {
  const LoopId loop = tiling_.tiled.back().loop;
  const auto [begin, end] = tile.back();
  const Body inside = [&] { run_tiles(tile.size(), tile); };
  turn_all(/*spanning_tile=*/false, /*stores=*/false, tile);
  const Tail tail = tail_of({loop});
  const auto run_tail = [&](Value from, Value to) { sweep(loop, from, to, vectorization_.lanes(), tail, inside); };
  if (aligns_rows_ || !interior_.guards.empty()) {
    const Span main = aligns_rows_ ? whole_lines_inside(tile.back()) : whole_vectors_inside(tile.back());
    const bool streamed = std::exchange(streams, streams || aligns_rows_);
    sweep(loop, main.begin, main.end, row_lanes_, Tail::None, [&] {
      for (const ExprId id : interior_.truths) define(id, builder.constant({DType::Bool, 1}));
      inside();
    });
    streams = streamed;
    // One copy of the code serves both borders.
    builder.loop(builder.integer(0), builder.integer(2), builder.integer(1), [&](Value side) {
      const Value is_first = builder.less(side, builder.integer(1));
      run_tail(builder.select(is_first, begin, main.end), builder.select(is_first, main.begin, end));
    });
  } else if (const std::optional<int> spanning = vectorization_.spanning_lanes(row_lanes_)) {
    sweep(loop, begin, end, *spanning, Tail::Masked, inside);
  } else if (is_all_tail(tail, row_lanes_)) {
    run_tail(begin, end);
  } else {
    const Value middle = end_of_main_loop(begin, end, row_lanes_);
    sweep(loop, begin, middle, row_lanes_, Tail::None, inside);
    run_tail(middle, end);
  }
  turn_all(/*spanning_tile=*/false, /*stores=*/true, tile);
}

Section::Span Section::whole_vectors_inside(const Span& row) {
  const LoopId loop = tiling_.tiled.back().loop;
  const Value zero = builder.integer(0);
  const auto quotient = [&](Value a, Dim b) { return builder.apply(Opcode::Div, {a, builder.integer(b)}); };
  Span inside = row;
  bind({loop, zero});
  for (const ExprId id : interior_.guards) {
    const Dim stride = exprs.stride(exprs[id].index, loop).value_or(0);
    const Value at_zero = first_offset(exprs[id].index);
    if (stride > 0) {
      inside.begin = builder.max(inside.begin, quotient(builder.sub(builder.integer(stride - 1), at_zero), stride));
    } else if (stride < 0) {
      inside.end = builder.min(inside.end, quotient(builder.sub(at_zero, builder.integer(stride)), -stride));
    } else {
      inside.end = builder.select(builder.less(at_zero, zero), zero, inside.end);
    }
  }
  unbind();
  const int lanes = vectorization_.lanes();
  const Value past_border = end_of_main_loop(row.begin, builder.add(inside.begin, builder.integer(lanes - 1)), lanes);
  const Value begin = builder.min(past_border, row.end);
  return {begin, end_of_main_loop(begin, builder.max(begin, inside.end), row_lanes_)};
}

Section::Span Section::whole_lines_inside(const Span& row) {
  const kernel::Store& store = nest.stores[0];
  const Value earliest = builder.add(row.begin, builder.integer(vectorization_.lanes()));
  bind({tiling_.tiled.back().loop, earliest});
  const Value before_start = builder.sub(builder.integer(0), first_offset(store.index));
  unbind();
  const Value within_line = builder.integer(kCacheLine / size_of(exprs[store.value].dtype) - 1);
  const Value begin =
      builder.min(builder.add(earliest, builder.apply(Opcode::And, {before_start, within_line})), row.end);
  return {begin, end_of_main_loop(begin, row.end, row_lanes_)};
}

void Section::run_body(const LoopBody& body) {
  // Reductions come first, since they keep what is dear for the passes that store.
  for (const StoreGroup& group : body.stores)
    if (body.depth == group[0]->loops.size() && body.stores.size() > 1)
      for (const kernel::Store* store : group) value(store->value);
  for (const StoreGroup& group : body.stores)
    if (body.depth < group[0]->loops.size()) run_store_pass(body.inside(group));
  for (const StoreGroup& group : body.stores)
    if (body.depth == group[0]->loops.size()) store_all(group);
}

void Section::run_store_pass(const LoopBody& body) {
  const kernel::Range& range = body.stores[0][0]->loops[body.depth - 1];
  const Pass pass = open_pass(range, body, {});
  const Value begin = builder.integer(0);
  const Value end = trip_count(range);
  const Body inside = [&] { run_body(body); };
  if (is_all_tail(pass.tail, pass.lanes)) return sweep(pass, begin, end, pass.tail, inside);
  const Value middle = end_of_main_loop(begin, end, pass.lanes);
  sweep(pass, begin, middle, Tail::None, inside);
  if (pass.tail != Tail::None) sweep(pass, middle, end, pass.tail, inside);
}

Section::Tail Section::tail_of(const kernel::Range& range) const {
  return vectorization_.overlaps(range) ? Tail::Overlapping : Tail::Masked;
}

bool Section::is_all_tail(Tail tail, int main_lanes) const {
  return tail == Tail::Overlapping && main_lanes == vectorization_.lanes();
}

Section::Span Section::block_from(Value begin, Value block, Value end, Dim least) {
  const Value stop = builder.add(begin, block);
  if (least == 1) return {begin, builder.min(stop, end)};
  return {begin, builder.select(builder.less(builder.sub(end, stop), parameters.integer(least)), end, stop)};
}

Value Section::end_of_main_loop(Value begin, Value end, int lanes) {
  if (lanes == 1) return end;
  const Value length = builder.sub(end, begin);
  return builder.add(begin, builder.apply(Opcode::And, {length, builder.integer(-lanes)}));
}

void Section::sweep(LoopId loop, Value begin, Value end, int lanes, Tail tail, const Body& body) {
  const bool was_in_vector_loop = std::exchange(in_vector_loop_, in_vector_loop_ || lanes > 1);
  const std::optional<LoopId> was_around = std::exchange(lookahead.around, lanes > 1 ? lookahead.around : loop);
  const Value were_fresh = fresh_lanes_;
  builder.loop(begin, end, builder.integer(lanes), [&](Value wanted) {
    Value first = wanted;
    if (tail == Tail::Overlapping) {
      first = builder.min(wanted, builder.sub(end, builder.integer(lanes)));
      const Value repeated = builder.convert(builder.sub(wanted, first), DType::I32);
      fresh_lanes_ = builder.apply(Opcode::Le, {repeated, builder.ramp({DType::I32, lanes})});
    }
    bind({loop, first, lanes, tail == Tail::Masked ? builder.sub(end, first) : Value{}});
    body();
    unbind();
  });
  fresh_lanes_ = were_fresh;
  in_vector_loop_ = was_in_vector_loop;
  lookahead.around = was_around;
}

Value Section::reserve_scratch(DType dtype, Dim elements) {
  return builder.scratch(dtype, reserve_scratch_bytes(elements * size_of(dtype)));
}

Value Section::reserve_scratch_bytes(Dim bytes) {
  const Value offset = parameters.integer(scratch_in_use_);
  scratch_in_use_ += round_up(bytes, kCacheLine);
  scratch_bytes_ = std::max(scratch_bytes_, scratch_in_use_);
  return offset;
}

}  // namespace thor::cpu
