#include "cpu/schedule/scatter.h"

#include <algorithm>

#include "cpu/schedule/schedule.h"
#include "nest/scatter_loops.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

using kernel::LoopId;
using kernel::Opcode;
using kernel::Value;

/// A task's part of a contiguous row: whole cache lines, and enough to hide reading the index.
constexpr Dim kSpan = 256;

class Scatter final : kernel::ScatterLoops {
 public:
  Scatter(kernel::Builder& builder, kernel::Parameters& parameters, const kernel::Nest& nest, Isa isa)
      : ScatterLoops(builder, parameters, nest), outer_(nest.rows), lanes_(vector_bytes(isa) / 4) {
    const auto is_contiguous = [&](LoopId row) { return exprs.stride(target().index, row) == 1; };
    if (const auto row = std::ranges::find_if(outer_, is_contiguous); row != outer_.end()) {
      vector_row_ = *row;
      spans_ = ceil_div(exprs.extent(*row), kSpan);
      outer_.erase(row);
    }
  }

  Dim tasks() const { return exprs.iterations(kernel::loop_set(outer_)) * spans_; }

  void run_task(Value task) {
    if (!vector_row_) return at_rows(outer_, task, [&] { in_order([&] { apply_value(); }); });
    const LoopId loop = *vector_row_;
    const Value spans = parameters.integer(spans_);
    const Value row = builder.apply(Opcode::Div, {task, spans});
    const Value begin = builder.mul(builder.sub(task, builder.mul(row, spans)), builder.integer(kSpan));
    const Value end = builder.min(builder.add(begin, builder.integer(kSpan)), extent(loop));
    const Value middle = builder.apply(Opcode::And, {end, builder.integer(-lanes_)});
    at_rows(outer_, row, [&] {
      in_order([&] {
        hoist(roots_of(nest), loop);
        sweep(loop, begin, middle, false);
        sweep(loop, middle, end, true);
      });
    });
  }

 private:
  void sweep(LoopId loop, Value begin, Value end, bool is_tail) {
    builder.loop(begin, end, builder.integer(lanes_), [&](Value first) {
      bind({loop, first, lanes_, is_tail ? builder.sub(end, first) : Value{}});
      apply_value();
      unbind();
    });
  }

  std::vector<LoopId> outer_;
  std::optional<LoopId> vector_row_;
  int lanes_;
  Dim spans_ = 1;
};

}  // namespace

ScheduledKernel schedule_scatter(const kernel::Nest& nest, Isa isa, const CompileOptions& options) {
  kernel::Features offered = features(isa);
  offered.fast_math = options.fast_math;
  kernel::Builder builder(offered);
  kernel::Parameters parameters(builder);
  Scatter scatter(builder, parameters, nest, isa);
  builder.loop(builder.special(Opcode::TaskBegin), builder.special(Opcode::TaskEnd), builder.integer(1),
               [&](Value task) { scatter.run_task(task); });
  const double cost = row_cost(nest) * static_cast<double>(nest.row_count());
  return parameters.finish("thor_kernel",
                           {.tasks = scatter.tasks(), .parallel = scatter.tasks() > 1 && cost > kParallelCost});
}

}  // namespace thor::cpu
