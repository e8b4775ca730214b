#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "cuda/runtime/stream.h"
#include "runtime/steps.h"

namespace thor::cuda {

/// Consecutive kernels as a CUDA graph, so that they cost one launch.
///
/// An instance of the graph holds its parameters. A loop usually cycles through a few sets of addresses, so a few
/// instances are kept; when none fits, the least recently used has its changed nodes updated.
class LaunchGraph {
 public:
  /// Whether `step` can be a node.
  static bool can_hold(const Step& step);

  LaunchGraph(Gpu& gpu, std::span<const Step> steps) : gpu_(gpu), steps_(steps) {}
  ~LaunchGraph();
  LaunchGraph(const LaunchGraph&) = delete;
  LaunchGraph& operator=(const LaunchGraph&) = delete;

  /// `stream` must not be under capture.
  void launch(StreamHandle stream, const Frame& frame);

 private:
  using Parameters = std::vector<uint64_t>;  ///< Those of every step, in turn.

  struct Instance {
    GraphInstanceHandle handle = nullptr;
    StreamHandle stream = nullptr;  ///< Launches of one instance never overlap, so streams avoid sharing it.
    Parameters parameters;
  };

  void build(const ContextScope& api);
  Instance& choose_instance(const ContextScope& api, StreamHandle stream);
  void update(const ContextScope& api, Instance& instance);

  Gpu& gpu_;
  std::span<const Step> steps_;
  std::mutex mutex_;
  GraphHandle graph_ = nullptr;
  std::vector<GraphNodeHandle> nodes_;
  Parameters built_with_;
  Parameters wanted_;
  std::vector<Instance> instances_;  ///< The most recently used first.
};

}  // namespace thor::cuda
