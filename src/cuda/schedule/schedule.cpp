#include "cuda/schedule/schedule.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

#include "cuda/features.h"
#include "cuda/schedule/flatten_rows.h"
#include "cuda/schedule/kernel_name.h"
#include "cuda/schedule/scan_chunks.h"
#include "cuda/schedule/section.h"
#include "nest/split_scans.h"
#include "nest/transforms.h"

namespace thor::cuda {

using namespace kernel;

namespace {

constexpr Dim kMaxBlocks = std::numeric_limits<int32_t>::max();
/// A reduction inside another is run by one thread, and up to this length is written out.
constexpr Dim kLongestUnrolledReduction = 16;

Nest prepare(const Nest& nest) {
  if (std::optional<Nest> flat = flatten_rows(nest)) return *std::move(flat);
  return unroll_short_loops(nest, kLongestUnrolledReduction);
}

ScheduledKernel build_kernel(std::span<const Nest> nests, const CompileOptions& options, const Tuning& tuning) {
  std::vector<Layout> layouts;
  Dim blocks = 0;
  for (const Nest& nest : nests) blocks += layouts.emplace_back(choose_layout(nest, tuning, nests.size() > 1)).blocks;
  const int block_size = layouts.front().block_size;

  Builder builder(features(options));
  Parameters parameters(builder);
  SharedMemory shared(builder);
  const auto run_block = [&](Value block) {
    const DType dtype = builder.type(block).dtype;
    for (size_t k = 0; k < layouts.size(); ++k) {
      const Section section{builder, parameters, shared, tuning, nests[k], block_size, block};
      const auto run = [&] { std::visit([&](const auto& layout) { lower(section, layout); }, layouts[k].kind); };
      if (layouts.size() == 1) return run();
      const Value count = parameters.integer(layouts[k].blocks, dtype);
      builder.when(
          builder.both(builder.apply(Opcode::Le, {builder.integer(0, dtype), block}), builder.less(block, count)), run);
      block = builder.sub(block, count);
    }
  };

  const Value block = builder.special(Opcode::BlockId);
  if (blocks <= kMaxBlocks) {
    run_block(block);
  } else {
    builder.loop(builder.convert(block, DType::I64), parameters.integer(blocks), builder.integer(kMaxBlocks),
                 [&](Value turn) {
                   run_block(turn);
                   builder.barrier();
                 });
  }

  ScheduledKernel scheduled =
      parameters.finish(kernel_name(nests), {.tasks = std::min(blocks, kMaxBlocks), .block_size = block_size});
  scheduled.kernel.max_block_size = layouts.front().max_block_size;
  return scheduled;
}

}  // namespace

Schedule schedule_for_gpu(std::span<const Nest> nests, const CompileOptions& options, const Tuning& tuning,
                          const Backend& backend) {
  Schedule schedule;
  kernel::Workspace workspace;
  std::vector<Nest> prepared;
  for (const Nest& nest : nests) prepared.push_back(prepare(nest));
  for (const std::vector<Nest>& stage : split_scans(prepared, std::bind_front(scan_chunk_length, tuning), workspace)) {
    ScheduledKernel scheduled = build_kernel(stage, options, tuning);
    workspace.bind(scheduled.arguments);
    schedule.stages.push_back(backend.stage_of(std::move(scheduled)));
  }
  schedule.workspace_bytes = workspace.bytes();
  if (schedule.stages.size() > 1) schedule.method = "scanned in chunks";
  return schedule;
}

}  // namespace thor::cuda
