#include "cpu/schedule/section.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "support/arithmetic.h"

namespace thor::cpu {

using kernel::Opcode;

Section::Section(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, Isa isa, bool streams)
    : VectorAccess(builder, parameters, nest, streams), vectorization_(nest, isa) {
  const std::optional<LoopId> row = vectorization_.vector_row();
  if (row) row_lanes_ = vectorization_.unrolled_lanes(*row, LoopBody::of_rows(nest));
  tiling_ = choose_tiling(nest, vectorization_, row_lanes_);
  if (tiling_.is_transposing) lookahead.loop = tiling_.tiled[0].loop;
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
    return sweep(loop, tile[level].begin, tile[level].end, 1, false, [&] { run_tiles(level + 1, tile); });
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
  const Value middle = end_of_main_loop(begin, end, row_lanes_);
  sweep(loop, begin, middle, row_lanes_, false, inside);
  sweep(loop, middle, end, vectorization_.lanes(), true, inside);
  turn_all(/*spanning_tile=*/false, /*stores=*/true, tile);
}

void Section::run_body(const LoopBody& body) {
  // Reductions come first, since they keep what is dear for the passes that store.
  for (const StoreGroup& group : body.stores)
    if (body.depth == group[0]->loops.size())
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
  const Value middle = end_of_main_loop(begin, end, pass.lanes);
  sweep(pass, begin, middle, false, [&] { run_body(body); });
  if (pass.has_tail) sweep(pass, middle, end, true, [&] { run_body(body); });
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

void Section::sweep(LoopId loop, Value begin, Value end, int lanes, bool tail, const Body& body) {
  const bool was_in_vector_loop = std::exchange(in_vector_loop_, in_vector_loop_ || lanes > 1);
  const std::optional<LoopId> was_around = std::exchange(lookahead.around, lanes > 1 ? lookahead.around : loop);
  builder.loop(begin, end, builder.integer(lanes), [&](Value first) {
    bind({loop, first, lanes, tail ? builder.sub(end, first) : Value{}});
    body();
    unbind();
  });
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
