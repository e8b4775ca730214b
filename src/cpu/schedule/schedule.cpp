#include "cpu/schedule/schedule.h"

#include <algorithm>

#include "cpu/schedule/section.h"
#include "nest/transforms.h"

namespace thor::cpu {
namespace {

/// Nested reductions up to this long are written out, which lets their invariant operands stay in registers.
constexpr Dim kLongestUnrolledReduction = 16;
/// The additions that repay waking the other threads.
constexpr double kParallelCost = 1 << 18;
/// Results larger than this would leave the cache before anyone read them.
constexpr double kStreamedBytes = 1e18;

bool should_stream(const Nest& nest) {
  double bytes = 0;
  for (const kernel::Store& store : nest.stores)
    bytes += static_cast<double>(nest.exprs.iterations(nest.exprs.loops(store.index))) *
             size_of(nest.exprs[store.value].dtype);
  return bytes > kStreamedBytes;
}

}  // namespace

ScheduledKernel schedule(std::span<const Nest> sections, Isa isa, const CompileOptions& options) {
  kernel::Features offered = features(isa);
  offered.fast_math = options.fast_math;
  kernel::Builder builder(offered);
  kernel::Parameters parameters(builder);
  Launch launch{.tasks = 0};
  double cost = 0;
  for (const Nest& given : sections) {
    const Nest nest = unroll_short_loops(given, kLongestUnrolledReduction);
    Section section(builder, parameters, nest, isa, should_stream(nest));
    section.build(launch.tasks);
    launch.tasks += section.tasks();
    launch.scratch_bytes = std::max(launch.scratch_bytes, section.scratch_bytes());
    cost += row_cost(nest) * static_cast<double>(nest.row_count());
  }
  launch.parallel = launch.tasks > 1 && cost > kParallelCost;
  return parameters.finish("thor_kernel", launch);
}

}  // namespace thor::cpu
