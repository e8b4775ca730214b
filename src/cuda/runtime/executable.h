#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "cuda/runtime/submission.h"
#include "runtime/steps.h"

namespace thor::cuda {

class LaunchGraph;

/// Whether `step` is a kernel with so many parameters that they must be uploaded.
bool needs_parameter_table(const Step& step);
void launch(Submission& work, const Step& step, const Frame& frame);

/// A plan with its code loaded on a GPU. Any number of threads may run it at once.
class Executable {
 public:
  Executable(const Plan& plan, Gpu& gpu);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Queues the plan. Pointers are as for `interpret`, but into memory that `work` knows of (inputs passed by value
  /// excepted). A bad index is recorded at `status`, which is pinned, or else in the GPU's own.
  void run(Submission& work, std::span<void* const> inputs, std::span<void* const> outputs,
           Status* status = nullptr) const;

  bool checks_indices() const { return steps_.checks_indices(); }

 private:
  /// Several kernels, which have a graph, or any one step.
  struct Segment {
    std::span<const Step> steps;
    std::unique_ptr<LaunchGraph> graph;
  };

  Steps steps_;
  std::vector<Segment> segments_;
  bool waits_ = false;
  mutable std::atomic<bool> has_run_{false};
};

}  // namespace thor::cuda
