#include "cuda/schedule/scatter.h"

#include <algorithm>

#include "cuda/features.h"
#include "cuda/schedule/kernel_name.h"
#include "cuda/schedule/layout.h"
#include "nest/scatter_loops.h"
#include "support/arithmetic.h"

namespace thor::cuda {
namespace {

using kernel::Opcode;
using kernel::Value;

constexpr Dim kMostBlocks = 1 << 20;

class Scatter final : kernel::ScatterLoops {
 public:
  using ScatterLoops::ScatterLoops;

  void run(Dim blocks) {
    const auto id = [&](Opcode which) { return builder.convert(builder.special(which), DType::I64); };
    const Value first = builder.mul(id(Opcode::BlockId), builder.integer(kUsualBlockSize));
    const Value rows = parameters.integer(nest.row_count());
    builder.loop(builder.add(first, id(Opcode::ThreadId)), rows, parameters.integer(blocks * kUsualBlockSize),
                 [&](Value row) { at_rows(nest.rows, row, [&] { in_order([&] { apply_value(); }); }); });
  }

 private:
  void store(const kernel::Store& to, Value element) override {
    const Value buffer = parameters.buffer(to.memory, builder.type(element).dtype);
    builder.store(buffer, first_offset(to.index), element, are_indices_in_range());
  }

  /// A kernel runs on after a bad index, with zero in its place. The value to store comes after each index's check.
  Value are_indices_in_range() {
    Value all;
    for (kernel::ExprId id = target().value; exprs[id].kind == kernel::ExprKind::After; id = exprs[id].operands[0]) {
      const kernel::Expr& check = exprs[exprs[id].operands[1]];
      const bool is_guarded = check.operands.size() > 1;
      if (check.kind != kernel::ExprKind::Checked || is_guarded) continue;
      const Value given = value(check.operands[0]);
      const Value size = parameters.integer(check.number);
      const Value is_above_start = builder.apply(Opcode::Le, {builder.sub(builder.integer(0), size), given});
      all = builder.both(all, builder.both(is_above_start, builder.less(given, size)));
    }
    return all;
  }
};

}  // namespace

ScheduledKernel schedule_scatter(const kernel::Nest& nest, const CompileOptions& options) {
  kernel::Builder builder(features(options));
  kernel::Parameters parameters(builder);
  const Dim blocks = std::min(ceil_div(nest.row_count(), kUsualBlockSize), kMostBlocks);
  Scatter(builder, parameters, nest).run(blocks);
  ScheduledKernel scheduled =
      parameters.finish(kernel_name({&nest, 1}, "scatter"), {.tasks = blocks, .block_size = kUsualBlockSize});
  scheduled.kernel.max_block_size = kUsualBlockSize;
  return scheduled;
}

}  // namespace thor::cuda
