#include "compiler.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "fusion/planner.h"
#include "fusion/program.h"
#include "ir/printer.h"
#include "passes/fold_constants.h"
#include "passes/fold_views.h"
#include "passes/reduce_strength.h"
#include "passes/share_duplicates.h"
#include "passes/split_reductions.h"
#include "passes/split_wide_concats.h"
#include "runtime/temporaries.h"

namespace thor {
namespace {

/// Passes on the result of a stage, and prints it if `THOR_DEBUG` is set.
template <typename Result>
Result stage(std::string_view name, Result result) {
  const char* setting = std::getenv("THOR_DEBUG");  // NOLINT(concurrency-mt-unsafe)
  if (setting != nullptr && *setting != '\0' && std::string_view(setting) != "0")
    std::fputs(format("== thor: {} ==\n{}\n", name, result).c_str(), stderr);
  return result;
}

Plan generate_code(LoweredProgram program, const Backend& backend, const CompileOptions& options) {
  Plan plan{&backend, std::move(program.buffers)};
  for (LoweredKernel& lowered : program.kernels) {
    ScheduledKernel scheduled = backend.schedule(lowered.sections, options);
    const kernel::Kernel code = stage("schedule", std::move(scheduled.kernel));
    PlannedKernel& kernel = plan.kernels.emplace_back(std::move(lowered.description));
    kernel.entry = code.name;
    kernel.source = stage("emit", backend.emit(code));
    kernel.arguments = std::move(scheduled.arguments);
    kernel.launch = scheduled.launch;
  }
  place_temporaries(plan);
  return plan;
}

}  // namespace

Plan make_plan(const Graph& traced, const Backend& backend, const CompileOptions& options) {
  const CostModel& model = backend.cost_model();
  Graph graph = stage("trace", traced);
  graph = stage("fold-constants", fold_constants(graph));  // First: later stages assume that nothing is empty.
  graph = stage("fold-views", fold_views(graph));
  graph = stage("reduce-strength", reduce_strength(graph));
  graph = stage("split-wide-concats", split_wide_concats(graph));
  graph = stage("split-reductions", split_reductions(graph, model));
  graph = stage("share-duplicates", share_duplicates(graph));  // Last, since the others expose duplicates.
  const Fusion fusion = stage("plan-fusion", plan_fusion(graph, model));
  LoweredProgram program = stage("lower", lower_program(graph, fusion));
  return stage("plan", generate_code(std::move(program), backend, options));
}

}  // namespace thor
