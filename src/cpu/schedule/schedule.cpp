#include "cpu/schedule/schedule.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cpu/schedule/section.h"
#include "nest/split_scans.h"
#include "nest/transforms.h"

namespace thor::cpu {
namespace {

/// Nested reductions up to this long are written out, which lets their invariant operands stay in registers.
constexpr Dim kLongestUnrolledReduction = 16;
/// Results larger than this would leave the cache before anyone read them.
constexpr double kStreamedBytes = 12 << 20;

/// A scan of so few rows is cut into chunks, if that makes enough.
constexpr Dim kFewRows = 4;
constexpr Dim kScanChunk = 1 << 15;
constexpr Dim kFewestScanChunks = 16;

/// Only aligned vectors can stream, and a line that is partly streamed is slowest of all.
bool has_aligned_rows(const Nest& nest, const kernel::Store& store) {
  const auto is_aligned = [&](const kernel::Term& term) {
    const Dim stride = std::abs(term.coefficient);
    return stride <= kLongestShuffledStride || stride * size_of(nest.exprs[store.value].dtype) % kCacheLine == 0;
  };
  return std::ranges::all_of(store.index.terms, is_aligned);
}

/// Streaming stores save reading each line before it is written. On Intel's server cores they are also slow to drain,
/// and win only where loads take most of the time.
bool should_stream(const Nest& nest) {
  const auto bytes = [&](const kernel::Index& index, ExprId value) {
    return static_cast<double>(nest.exprs.iterations(nest.exprs.loops(index))) * size_of(nest.exprs[value].dtype);
  };
  double written = 0;
  for (const kernel::Store& store : nest.stores) {
    if (!has_aligned_rows(nest, store)) return false;
    written += bytes(store.index, store.value);
  }
  std::map<int32_t, double> read_from;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const kernel::Expr& expr = nest.exprs[id];
    if (expr.kind != kernel::ExprKind::Load) continue;
    if (expr.memory.written) return false;  // The line is already in the cache.
    read_from[expr.memory.id] = bytes(expr.index, id);
  }
  double read = 0;
  for (const auto& [buffer, amount] : read_from) read += amount;
  return written > kStreamedBytes && (host_is_amd() || read > 2.5 * written);
}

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
    Section section(builder, parameters, nest, isa, should_stream(nest));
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
