#include "compiler.h"

#include <functional>
#include <utility>

#include "calls/call.h"
#include "fusion/planner.h"
#include "fusion/program.h"
#include "fusion/schedule_memo.h"
#include "ir/printer.h"
#include "passes/chain_contractions.h"
#include "passes/delay_column_sums.h"
#include "passes/expand_convolutions.h"
#include "passes/expand_scatters.h"
#include "passes/expand_thin_contractions.h"
#include "passes/fold_constants.h"
#include "passes/fold_views.h"
#include "passes/lower_complex.h"
#include "passes/recognize_attention.h"
#include "passes/reduce_strength.h"
#include "passes/separate_outputs.h"
#include "passes/share_duplicates.h"
#include "passes/split_reductions.h"
#include "passes/split_wide_concats.h"
#include "runtime/large_stack.h"
#include "runtime/profiler.h"
#include "runtime/progress.h"
#include "runtime/temporaries.h"
#include "support/debug.h"

namespace thor {
namespace {

Schedule schedule(const LoweredKernel& kernel, const Backend& backend, const CompileOptions& options) {
  const std::vector<StoredArray>& arrays = kernel.arrays;
  switch (kernel.node.op) {
    case Op::Sort: return backend.sort(kernel.node.as<SortAttrs>(), arrays[0], arrays[1]);
    case Op::Convolve:
      return backend.convolve(kernel.node.as<ConvolveAttrs>(), arrays[0], arrays[1], arrays[2], options);
    case Op::Scatter: return backend.scatter(kernel.sections[0], options);
    case Op::Contract:
    case Op::Chain:
    case Op::Attention: return backend.contract(kernel.sections[0], options);
    default: return backend.schedule(kernel.sections, options);
  }
}

void plan_call(const Graph& graph, LoweredKernel& kernel, const Backend& backend, const CompileOptions& options) {
  const Op op = kernel.node.op;
  const auto plan = op == Op::Branch ? calls::plan_branch : op == Op::Loop ? calls::plan_loop : calls::plan_host_step;
  plan({graph, kernel.node, kernel.arrays, backend, options}, kernel.description);
}

Plan generate_code(const Graph& graph, LoweredProgram program, const Backend& backend, const CompileOptions& options) {
  Plan plan{&backend, std::move(program.buffers)};
  ScheduleMemo memo;
  for (LoweredKernel& kernel : program.kernels) {
    if (is_call(kernel.node.op)) {
      plan_call(graph, kernel, backend, options);
    } else if (kernel.sections.empty()) {
      kernel.description.schedule = schedule(kernel, backend, options);
    } else {
      kernel.description.schedule =
          memo.find_or_make(kernel.node.op, kernel.sections, [&] { return schedule(kernel, backend, options); });
    }
    plan.kernels.push_back(std::move(kernel.description));
  }
  place_temporaries(plan);
  return plan;
}

Plan run_stages(const Graph& traced, const Backend& backend, const CompileOptions& options) {
  const Activity planning("plan");
  Progress progress;
  progress.plan(traced.size());
  auto request = std::make_shared<const PlanRequest>(shown("trace", traced), &backend, options);
  const CostModel& model = backend.cost_model();
  Graph graph = shown("lower-complex", lower_complex(traced));
  graph = shown("fold-constants", fold_constants(graph));  // Early: later stages assume that nothing is empty.
  graph = shown("expand-convolutions", expand_convolutions(graph, std::bind_front(&Backend::convolves, &backend)));
  graph = shown("chain-contractions", chain_contractions(graph));
  graph = shown("expand-thin-contractions", expand_thin_contractions(graph, model));
  graph = shown("expand-scatters", expand_scatters(graph, model));
  graph = shown("fold-views", fold_views(graph));
  graph = shown("reduce-strength", reduce_strength(graph));
  graph = shown("recognize-attention", recognize_attention(graph, model));  // Before its reductions are split.
  graph = shown("split-wide-concats", split_wide_concats(graph));
  graph = shown("separate-outputs", separate_outputs(graph));
  graph = shown("delay-column-sums", delay_column_sums(graph));
  graph = shown("split-reductions", split_reductions(graph, model));
  graph = shown("share-duplicates", share_duplicates(graph));  // Last, since the others expose duplicates.
  const Fusion fusion = shown("plan-fusion", plan_fusion(graph, model));
  LoweredProgram program = shown("lower", lower_program(graph, fusion));
  Plan plan = shown("plan", generate_code(graph, std::move(program), backend, options));
  plan.request = std::move(request);
  return plan;
}

}  // namespace

Plan make_plan(const Graph& traced, const Backend& backend, const CompileOptions& options) {
  // Lowering and scheduling recurse as deep as the longest chain that one kernel may hold.
  constexpr size_t kStackBytes = size_t{448} << 10;
  Plan plan;
  run_with_stack(kStackBytes, [&] { plan = run_stages(traced, backend, options); });
  return plan;
}

}  // namespace thor
