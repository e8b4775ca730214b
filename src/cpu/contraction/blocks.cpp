#include "cpu/contraction/blocks.h"

#include <utility>

#include "support/arithmetic.h"
#include "support/error.h"

namespace thor::cpu {

using kernel::Opcode;

Blocks::Blocks(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, int lanes)
    : VectorAccess(builder, parameters, nest, Reach::Prefetched), vector_lanes(lanes) {}

void Blocks::run_reduction(ExprId /*reduction*/) {
  throw InternalError("a contraction's sum was read outside its tile");
}

Value Blocks::step_scan(ExprId /*scan*/) { throw InternalError("a contraction holds a scan"); }

void Blocks::for_each_unit(Dim units, Dim units_per_task, const std::function<void(Value)>& body) {
  const Value each = parameters.integer(units_per_task);
  const Value end = builder.min(builder.mul(builder.special(Opcode::TaskEnd), each), parameters.integer(units));
  builder.loop(builder.mul(builder.special(Opcode::TaskBegin), each), end, builder.integer(1), body);
}

Value Blocks::take_digit(Value& number, Dim base) {
  const Value rest = divide_by_reciprocal(number, reciprocal_of(base));
  return builder.sub(std::exchange(number, rest), builder.mul(rest, parameters.integer(base)));
}

Blocks::Span Blocks::take_block(Value& number, Dim extent, Dim block) {
  const Value size = parameters.integer(block);
  const Value begin = builder.mul(take_digit(number, ceil_div(extent, block)), size);
  return {begin, builder.min(builder.add(begin, size), parameters.integer(extent))};
}

void Blocks::for_each_block(Span whole, Value block, const std::function<void(Span)>& body) {
  builder.loop(whole.begin, whole.end, block,
               [&](Value begin) { body({begin, builder.min(builder.add(begin, block), whole.end)}); });
}

void Blocks::at(const Walk& walk, Value step, const Body& body) {
  std::vector<Value> counters(walk.axes.size());
  for (size_t k = counters.size(); k-- > 0;) counters[k] = k == 0 ? step : take_digit(step, walk.axes[k].extent);
  for (const LoopId loop : walk.absorbed) bind({loop, builder.integer(0)});
  for (size_t k = 0; k < counters.size(); ++k) bind({walk.axes[k].loop, counters[k]});
  body();
  for (size_t k = 0; k < walk.absorbed.size() + counters.size(); ++k) unbind();
}

/// Cuts `span` into runs of the innermost axis, and binds the others for each. A run's steps less `origin` are
/// counters.
void Blocks::for_each_run(const Walk& walk, Span span, const std::function<void(Span, Value)>& body) {
  if (walk.axes.size() == 1) return at(walk.outer(), {}, [&] { body(span, builder.integer(0)); });
  const Value extent = parameters.integer(walk.inner().extent);
  const Value reciprocal = reciprocal_of(walk.inner().extent);
  const Value one = builder.integer(1);
  const Value end = divide_by_reciprocal(builder.add(span.end, builder.sub(extent, one)), reciprocal);
  builder.loop(divide_by_reciprocal(span.begin, reciprocal), end, one, [&](Value run) {
    const Value origin = builder.mul(run, extent);
    const Span part{builder.max(origin, span.begin), builder.min(builder.add(origin, extent), span.end)};
    at(walk.outer(), run, [&] { body(part, origin); });
  });
}

void Blocks::sweep(const Walk& walk, Span span, int wide, const std::function<void(Value)>& body) {
  for_each_run(walk, span, [&](Span run, Value origin) {
    const auto vectors = [&](Value begin, Value end, int lanes, bool masked) {
      builder.loop(begin, end, builder.integer(lanes), [&](Value step) {
        bind({walk.inner().loop, builder.sub(step, origin), lanes, masked ? builder.sub(end, step) : Value{}});
        body(step);
        unbind();
      });
    };
    const Value middle = builder.add(run.begin, builder.apply(Opcode::And, {length(run), builder.integer(-wide)}));
    vectors(run.begin, middle, wide, false);
    vectors(middle, run.end, vector_lanes, true);
  });
}

Value Blocks::reserve(DType dtype, Dim elements) {
  const Value buffer = builder.scratch(dtype, parameters.integer(scratch_bytes_));
  scratch_bytes_ += round_up(elements * size_of(dtype), 64);
  return buffer;
}

Dim Blocks::pitch_for(Dim elements) const { return (ceil_div(elements, vector_lanes) | 1) * vector_lanes; }

void Blocks::finish(ExprId leaf, const Walk& down, Span rows, const Walk& across, Span columns, int wide,
                    const Results& results) {
  const StoreGroup stores = group_stores(nest)[0];
  builder.loop(rows.begin, rows.end, builder.integer(1), [&](Value row) {
    at(down, row, [&] {
      sweep(across, columns, wide, [&](Value column) {
        define(leaf, results(builder.sub(row, rows.begin), builder.sub(column, columns.begin), lanes()));
        store_all(stores);
      });
    });
  });
}

}  // namespace thor::cpu
