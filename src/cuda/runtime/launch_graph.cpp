#include "cuda/runtime/launch_graph.h"

#include <algorithm>
#include <utility>

#include "cuda/runtime/kernel.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

constexpr size_t kMostInstances = 4;

const Kernel& kernel_of(const Step& step) { return static_cast<const Kernel&>(*step.function); }

}  // namespace

bool LaunchGraph::can_hold(const Step& step) {
  return dynamic_cast<const Kernel*>(step.function.get()) != nullptr && !takes_parameter_table(step.slots.size());
}

LaunchGraph::~LaunchGraph() {
  if (graph_ == nullptr) return;
  try {
    const ContextScope api = gpu_.enter();
    const BesideCapture beside;
    for (const Instance& instance : instances_) api->destroy_graph_instance(instance.handle);
    api->destroy_graph(graph_);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): after a fork or at exit, there is nothing to destroy.
  }
}

void LaunchGraph::launch(StreamHandle stream, const Frame& frame) {
  const ContextScope api = gpu_.enter();
  const std::lock_guard lock(mutex_);
  wanted_.clear();
  for (const Step& step : steps_)
    for (const Slot& slot : step.slots) wanted_.push_back(slot.contents(frame));
  if (nodes_.size() < steps_.size()) build(api);
  Instance& instance = choose_instance(api, stream);
  instance.stream = stream;
  update(api, instance);
  api->check(api->launch_graph(instance.handle, stream), "launching a graph of kernels");
}

void LaunchGraph::build(const ContextScope& api) {
  if (graph_ != nullptr) api->destroy_graph(std::exchange(graph_, nullptr));  // An earlier attempt failed.
  nodes_.clear();
  api->check(api->create_graph(&graph_, 0), "making a graph of kernels");
  const uint64_t* parameters = wanted_.data();
  for (const Step& step : steps_) {
    const KernelCall call(kernel_of(step), step.launch, {parameters, step.slots.size()});
    const GraphNodeHandle* previous = nodes_.empty() ? nullptr : &nodes_.back();
    GraphNodeHandle node = nullptr;
    api->check(api->add_kernel_node(&node, graph_, previous, previous ? 1 : 0, &call.get()),
               "making a graph of kernels");
    nodes_.push_back(node);
    parameters += step.slots.size();
  }
  built_with_ = wanted_;
}

LaunchGraph::Instance& LaunchGraph::choose_instance(const ContextScope& api, StreamHandle stream) {
  auto chosen = std::ranges::find_if(instances_, [&](const Instance& instance) {
    return instance.stream == stream && instance.parameters == wanted_;
  });
  if (chosen == instances_.end()) {
    if (instances_.size() < kMostInstances) {
      const BesideCapture beside;
      GraphInstanceHandle handle = nullptr;
      api->check(api->instantiate_graph(&handle, graph_, 0), "making a graph of kernels");
      instances_.push_back({.handle = handle, .parameters = built_with_});
    }
    chosen = instances_.end() - 1;
  }
  std::rotate(instances_.begin(), chosen, chosen + 1);
  return instances_.front();
}

/// Launches that are already queued keep the parameters that they had.
void LaunchGraph::update(const ContextScope& api, Instance& instance) {
  size_t start = 0;
  for (size_t index = 0; index < steps_.size(); start += steps_[index++].slots.size()) {
    const Step& step = steps_[index];
    const auto wanted = std::span(wanted_).subspan(start, step.slots.size());
    const auto held = std::span(instance.parameters).subspan(start, step.slots.size());
    if (std::ranges::equal(wanted, held)) continue;
    const KernelCall call(kernel_of(step), step.launch, wanted);
    api->check(api->update_kernel_node(instance.handle, nodes_[index], &call.get()), "updating a graph of kernels");
    std::ranges::copy(wanted, held.begin());
  }
}

}  // namespace thor::cuda
