#include "cuda/schedule/scatter.h"

#include <algorithm>

#include "cuda/features.h"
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
};

}  // namespace

ScheduledKernel schedule_scatter(const kernel::Nest& nest, const CompileOptions& options) {
  kernel::Builder builder(features(options));
  kernel::Parameters parameters(builder);
  const Dim blocks = std::min(ceil_div(nest.row_count(), kUsualBlockSize), kMostBlocks);
  Scatter(builder, parameters, nest).run(blocks);
  ScheduledKernel scheduled = parameters.finish("thor_scatter", {.tasks = blocks, .block_size = kUsualBlockSize});
  scheduled.kernel.max_block_size = kUsualBlockSize;
  return scheduled;
}

}  // namespace thor::cuda
