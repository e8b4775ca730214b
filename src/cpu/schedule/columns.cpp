// Reductions and scans down the columns of a wide matrix. Walking one column at a time reads from as many pages as it
// has elements, which defeats the prefetchers. So these read whole rows in turn, and keep the totals in scratch memory.

#include <algorithm>
#include <utility>

#include "cpu/schedule/section.h"
#include "nest/accumulator.h"
#include "support/arithmetic.h"

namespace thor::cpu {

void Section::run_columns(const std::vector<Span>& tile) {
  const std::vector<ExprId>& reductions = tiling_.streamed;
  const kernel::Range& range = exprs[reductions[0]].range;
  const int lanes = vectorization_.lanes();
  const Dim pitch = round_up(tiling_.tiled.back().block, lanes);
  const Dim elements = pitch * (tile.size() > 1 ? tiling_.tiled[0].block : 1);

  StoreGroup inner;
  StoreGroup outer;
  for (const kernel::Store& store : nest.stores) (store.loops.empty() ? outer : inner).push_back(&store);
  std::vector<ExprId> roots = roots_of(inner);
  std::vector<Value> blocks;  // As elsewhere, a sum is taken in short blocks.
  std::vector<Value> totals;
  for (const ExprId id : reductions) {
    roots.push_back(exprs[id].operands[0]);
    blocks.push_back(reserve_scratch(exprs[id].dtype, elements));
    totals.push_back(reserve_scratch(exprs[id].dtype, elements));
  }

  const auto for_each_vector = [&](const std::function<void(size_t k, Value offset, Value neutral)>& body) {
    builder.loop(builder.integer(0), parameters.integer(elements), builder.integer(lanes), [&](Value offset) {
      for (size_t k = 0; k < reductions.size(); ++k)
        body(k, offset, builder.constant(identity(exprs[reductions[k]].reduction, exprs[reductions[k]].dtype), lanes));
    });
  };
  const auto add_to = [&](size_t k, Value buffer, Value offset, Value term) {
    const Value so_far = builder.load(buffer, offset, builder.type(term).lanes);
    builder.store(buffer, offset, merge(builder, exprs[reductions[k]].reduction, {so_far}, {term}).value);
  };
  const auto add_row = [&] {
    sweep_tile(tile, pitch, roots, row_lanes_, [&](Value offset) {
      for (size_t k = 0; k < reductions.size(); ++k)
        add_to(k, blocks[k], offset, builder.splat(value(exprs[reductions[k]].operands[0]), this->lanes()));
      store_all(inner);
    });
  };

  for_each_vector([&](size_t k, Value offset, Value neutral) {
    builder.store(blocks[k], offset, neutral);
    builder.store(totals[k], offset, neutral);
  });
  const Value end = trip_count(range);
  const Value block = builder.integer(kernel::kSumBlock);
  builder.loop(builder.integer(0), end, block, [&](Value start) {
    sweep(range.loop, start, builder.min(builder.add(start, block), end), 1, Tail::None, add_row);
    for_each_vector([&](size_t k, Value offset, Value neutral) {
      add_to(k, totals[k], offset, builder.load(blocks[k], offset, lanes));
      builder.store(blocks[k], offset, neutral);
    });
  });
  sweep_tile(tile, pitch, {}, 0, [&](Value offset) {
    for (size_t k = 0; k < reductions.size(); ++k) define(reductions[k], builder.load(totals[k], offset, lanes));
    store_all(outer);
  });
}

void Section::scan_columns(const std::vector<Span>& tile) {
  const std::vector<ExprId>& scans = tiling_.streamed;
  const LoopId down = exprs[scans[0]].range.loop;
  const int lanes = vectorization_.lanes();
  const Dim pitch = round_up(tiling_.tiled.back().block, lanes);
  const StoreGroup stores = group_stores(nest).at(0);
  std::vector<Value> carries;
  for (const ExprId id : scans) {
    const Value carry = carries.emplace_back(reserve_scratch(exprs[id].dtype, pitch));
    const Value neutral = builder.constant(kernel::scan_identity(exprs[id].reduction, exprs[id].dtype), lanes);
    builder.loop(builder.integer(0), parameters.integer(pitch), builder.integer(lanes),
                 [&](Value offset) { builder.store(carry, offset, neutral); });
  }
  lookahead = {.loop = down, .steps = 2};
  sweep(down, builder.integer(0), extent(down), 1, Tail::None, [&] {
    sweep_tile(tile, pitch, roots_of(stores), row_lanes_, [&](Value offset) {
      for (size_t k = 0; k < scans.size(); ++k) {
        const Value next = builder.splat(value(exprs[scans[k]].operands[0]), this->lanes());
        const Value total =
            merge(builder, exprs[scans[k]].reduction, {builder.load(carries[k], offset, this->lanes())}, {next}).value;
        builder.store(carries[k], offset, total);
        define(scans[k], total);
      }
      store_all(stores);
    });
  });
}

void Section::sweep_tile(const std::vector<Span>& tile, Dim pitch, const std::vector<ExprId>& roots, int main_lanes,
                         const std::function<void(Value)>& body) {
  const LoopId across = tiling_.tiled.back().loop;
  const auto [begin, end] = tile.back();
  const auto run_line = [&](Value origin) {
    hoist(roots, across);
    const Body inside = [&] { body(builder.add(origin, builder.sub(first_counter(across), begin))); };
    const Value middle = main_lanes > 0 ? end_of_main_loop(begin, end, main_lanes) : begin;
    if (main_lanes > 0) sweep(across, begin, middle, main_lanes, Tail::None, inside);
    sweep(across, middle, end, vectorization_.lanes(), Tail::Masked, inside);
  };
  if (tile.size() == 1) return run_line(builder.integer(0));
  const LoopId down = tiling_.tiled[0].loop;
  sweep(down, tile[0].begin, tile[0].end, 1, Tail::None,
        [&] { run_line(builder.mul(builder.sub(first_counter(down), tile[0].begin), parameters.integer(pitch))); });
}

}  // namespace thor::cpu
