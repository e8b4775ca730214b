#include <algorithm>

#include "calls/call.h"
#include "calls/machine.h"

namespace thor::calls {
namespace {

struct Branch {
  Signature signature;
  std::vector<size_t> wanted;  ///< The results that are read, which are the bodies' outputs.
  std::shared_ptr<const Plan> if_true;
  std::shared_ptr<const Plan> if_false;
};

class LoadedBranch final : public Function {
 public:
  LoadedBranch(const Branch& branch, Device& device)
      : branch_(branch),
        machine_(Machine::of(device)),
        if_true_(*branch.if_true, device),
        if_false_(*branch.if_false, device) {}

  void launch(const Launch& /*launch*/, std::span<const uint64_t> parameters, StreamHandle stream) const override {
    Invocation call(branch_.signature, parameters);
    std::pmr::vector<void*> outputs(branch_.wanted.size(), call.arena());
    std::ranges::transform(branch_.wanted, outputs.begin(), [&](size_t k) { return call.results()[k]; });
    const Steps& taken = machine_->is_true(call.operands()[0], call.status(), stream) ? if_true_ : if_false_;
    machine_->run(taken, call.frame(taken, call.operands().subspan(1), outputs), stream);
  }

 private:
  Branch branch_;
  std::unique_ptr<const Machine> machine_;
  Steps if_true_;
  Steps if_false_;
};

}  // namespace

void plan_branch(CallPlanner planner, PlannedKernel& kernel) {
  std::vector<Binding> bindings;
  for (size_t k = 1; k < planner.operands().size(); ++k) bindings.push_back(planner.binding(k));
  std::vector<size_t> wanted;
  for (size_t k = 0; k < planner.results().size(); ++k)
    if (planner.results()[k].buffer >= 0) wanted.push_back(k);

  for (const auto& body : planner.attrs().bodies) {
    BoundBody side(*body, bindings);
    for (const size_t k : wanted) {
      if (const std::optional<size_t> operand = planner.overwritten_by(k)) {
        side.graph.overwrite_input(static_cast<int>(*operand) - 1, side.results[k]);
      } else {
        side.graph.add_output(side.results[k], planner.results()[k].strides);
      }
    }
    const Plan& plan = *kernel.bodies.emplace_back(planner.plan(side.graph));
    kernel.bytes_moved = std::max(kernel.bytes_moved, bytes_moved(plan));
    kernel.flops = std::max(kernel.flops, flops(plan));
  }
  kernel.schedule.method = "one of two plans";
  Branch branch{Signature(planner), std::move(wanted), kernel.bodies[0], kernel.bodies[1]};
  std::move(planner).finish(kernel, loader_of<LoadedBranch>(std::move(branch)), true);
}

}  // namespace thor::calls
