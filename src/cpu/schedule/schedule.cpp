#include "cpu/schedule/schedule.h"

#include <algorithm>
#include <utility>

#include "cpu/schedule/section.h"
#include "nest/split_scans.h"
#include "nest/transforms.h"

namespace thor::cpu {
namespace {

/// Nested reductions up to this long are written out, which lets their invariant operands stay in registers.
constexpr Dim kLongestUnrolledReduction = 16;

/// A scan of so few rows is cut into chunks, if that makes enough.
constexpr Dim kFewRows = 4;
constexpr Dim kScanChunk = 1 << 15;
constexpr Dim kFewestScanChunks = 16;

/// Two passes on all cores beat one pass on one.
std::optional<Dim> scan_chunk_length(const Nest& nest, LoopId loop) {
  const bool pays = nest.row_count() <= kFewRows && nest.exprs.extent(loop) >= kFewestScanChunks * kScanChunk &&
                    repeated_work(nest, loop) <= kScanChunk / 4;
  return pays ? std::optional(kScanChunk) : std::nullopt;
}

ScheduledKernel build_kernel(std::span<const Nest> sections, Isa isa, const CompileOptions& options) {
  kernel::Features offered = features(isa);
  offered.fast_math = options.fast_math;
  kernel::Builder builder(offered);
  kernel::Parameters parameters(builder);
  Launch launch{.tasks = 0};
  double cost = 0;
  for (const Nest& given : sections) {
    const bool is_one_small_row = given.rows.size() <= 1 && is_slight(given);
    const Nest nest = is_one_small_row ? given : unroll_short_loops(given, kLongestUnrolledReduction);
    Section section(builder, parameters, nest, isa, reach_of(nest));
    section.build(launch.tasks);
    launch.tasks += section.tasks();
    launch.scratch_bytes = std::max(launch.scratch_bytes, section.scratch_bytes());
    cost += row_cost(nest) * static_cast<double>(nest.row_count());
  }
  launch.parallel = launch.tasks > 1 && cost > kParallelCost;
  return parameters.finish("thor_kernel", launch);
}

}  // namespace

Schedule schedule(const Backend& backend, std::span<const Nest> sections, Isa isa, const CompileOptions& options) {
  kernel::Workspace workspace;
  Schedule schedule;
  for (const std::vector<Nest>& stage : split_scans(sections, scan_chunk_length, workspace)) {
    ScheduledKernel scheduled = build_kernel(stage, isa, options);
    workspace.bind(scheduled.arguments);
    schedule.stages.push_back(backend.stage_of(std::move(scheduled)));
  }
  schedule.workspace_bytes = workspace.bytes();
  if (schedule.stages.size() > 1) schedule.method = "scanned in chunks";
  return schedule;
}

}  // namespace thor::cpu
