#include <deque>

#include "calls/call.h"
#include "calls/machine.h"
#include "ir/calls.h"
#include "runtime/allocation.h"
#include "support/format.h"

namespace thor::calls {
namespace {

struct HostStep {
  Signature signature;
  std::shared_ptr<const HostFunction> function;
  std::vector<HostArray> operands;  ///< These lack their data.
  std::vector<HostArray> results;
};

/// Host memory for all the bytes that an array on a GPU spans. It points the array there.
class Mirror {
 public:
  explicit Mirror(HostArray& array) : Mirror(array, span_of(array)) {}

  void download(const Machine& machine, StreamHandle stream) const {
    if (bytes_ > 0) machine.download(memory_.data(), on_device_, bytes_, stream);
  }
  void upload(const Machine& machine, StreamHandle stream) const {
    if (bytes_ > 0) machine.upload(on_device_, memory_.data(), bytes_, stream);
  }

 private:
  /// In bytes from the element at index zero.
  struct Span {
    int64_t low = 0;
    int64_t high = 0;
  };

  Mirror(HostArray& array, Span span)
      : bytes_(span.high - span.low), memory_(bytes_), on_device_(static_cast<std::byte*>(array.data) + span.low) {
    array.data = memory_.data() - span.low;
  }

  static Span span_of(const HostArray& array) {
    if (array.type.size() == 0) return {};
    const int64_t element = size_of(array.type.dtype);
    Span span{0, element};
    for (int axis = 0; axis < array.type.rank(); ++axis)
      (array.strides[axis] < 0 ? span.low : span.high) += array.strides[axis] * (array.type.shape[axis] - 1) * element;
    return span;
  }

  size_t bytes_;
  Allocation memory_;
  std::byte* on_device_;
};

std::vector<HostArray> located(std::vector<HostArray> arrays, std::span<void* const> addresses) {
  for (size_t k = 0; k < arrays.size(); ++k) arrays[k].data = addresses[k];
  return arrays;
}

class LoadedHostStep final : public Function {
 public:
  LoadedHostStep(HostStep step, Device& device)
      : step_(std::move(step)), machine_(Machine::of(device)), is_on_host_(device.is_host()) {}

  void launch(const Launch& /*launch*/, std::span<const uint64_t> parameters, StreamHandle stream) const override {
    const Invocation call(step_.signature, parameters);
    std::vector<HostArray> operands = located(step_.operands, call.operands());
    std::vector<HostArray> results = located(step_.results, call.results());
    if (is_on_host_) return step_.function->call(operands, results);

    const std::deque<Mirror> inputs(operands.begin(), operands.end());
    const std::deque<Mirror> outputs(results.begin(), results.end());
    for (const Mirror& input : inputs) input.download(*machine_, stream);
    machine_->wait(call.status(), stream);
    step_.function->call(operands, results);
    for (const Mirror& output : outputs) output.upload(*machine_, stream);
    machine_->wait(call.status(), stream);  // Before their memory goes.
  }

 private:
  HostStep step_;
  std::unique_ptr<const Machine> machine_;
  bool is_on_host_;
};

}  // namespace

void plan_host_step(CallPlanner planner, PlannedKernel& kernel) {
  HostStep step{Signature(planner), planner.attrs().function};
  const auto describe = [&](const StoredArray& array) {
    kernel.bytes_moved += array.type.bytes();
    return HostArray{nullptr, array.type, array.strides};
  };
  for (const StoredArray& operand : planner.operands()) step.operands.push_back(describe(operand));
  for (const StoredArray& result : planner.results()) {
    planner.make_room_for(step.results.size());
    step.results.push_back(describe(result));
  }
  kernel.fused = step.function->name();
  kernel.schedule.method = format("a call of NumPy on the host: {}", step.function->name());
  std::move(planner).finish(kernel, loader_of<LoadedHostStep>(std::move(step)), true);
}

}  // namespace thor::calls
