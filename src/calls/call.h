#pragma once

#include <array>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "runtime/backend.h"
#include "runtime/steps.h"

/// A call is one stage of prebuilt code. Its bodies are plans in their own right, whose temporaries lie in its
/// workspace.
namespace thor::calls {

/// How a body is given one of its inputs.
struct Binding {
  Strides strides;
  Passing passing = Passing::AlignedPointer;
  std::optional<Scalar> constant;  ///< If present, the input itself is not read.
};

/// A body whose inputs lie as they will when it runs. It has no outputs yet.
struct BoundBody {
  BoundBody(const Graph& body, std::span<const Binding> bindings);

  Graph graph;
  std::vector<NodeId> results;
};

/// Lays out the stage of one call.
class CallPlanner {
 public:
  /// `arrays` are the call's operands and then its results. Those that nothing reads from memory have no buffer.
  CallPlanner(const Graph& graph, const Node& call, std::span<const StoredArray> arrays, const Backend& backend,
              const CompileOptions& options);

  const Graph& graph() const { return graph_; }
  const Node& node() const { return call_; }
  const CallAttrs& attrs() const { return call_.as<CallAttrs>(); }
  std::span<const StoredArray> operands() const { return arrays_.first(call_.operands.size()); }
  std::span<const StoredArray> results() const { return arrays_.subspan(call_.operands.size()); }
  Binding binding(size_t operand) const;
  /// The operand whose memory a result has taken over, if any.
  std::optional<size_t> overwritten_by(size_t result) const;

  std::shared_ptr<const Plan> plan(const Graph& body) const;
  /// Gives a result that nothing reads, but that is written all the same, a place in the workspace.
  void make_room_for(size_t result);
  /// Gives the offset of that many bytes of the workspace.
  int64_t reserve(int64_t bytes);

  /// Completes `kernel`, whose bodies must be there already. `waits` is whether the call itself reads on the host.
  void finish(PlannedKernel& kernel, std::shared_ptr<const Prebuilt> code, bool waits) &&;

 private:
  const Graph& graph_;
  const Node& call_;
  std::span<const StoredArray> arrays_;
  const Backend& backend_;
  const CompileOptions& options_;
  std::vector<Argument> arguments_;
  int64_t workspace_bytes_ = 0;
};

/// What the stage's parameters mean.
struct Signature {
  explicit Signature(const CallPlanner& planner);

  std::vector<bool> by_value;  ///< For each operand.
};

/// The memory of one run of a call.
class Invocation {
 public:
  Invocation(const Signature& signature, std::span<const uint64_t> parameters);

  std::span<void* const> operands() const { return std::span(addresses_).first(operand_count_); }
  std::span<void* const> results() const { return std::span(addresses_).subspan(operand_count_); }
  std::byte* workspace() const { return workspace_; }
  const Status& status() const { return *status_; }
  /// For short lists, which then cost a nested call no allocation.
  std::pmr::memory_resource* arena() { return &arena_; }

  Frame frame(const Steps& body, std::span<void* const> inputs, std::span<void* const> outputs) const;

 private:
  std::array<std::byte, 2048> stack_;
  std::pmr::monotonic_buffer_resource arena_{stack_.data(), stack_.size()};
  size_t operand_count_;
  std::pmr::vector<void*> addresses_;
  std::byte* workspace_;
  std::byte* temporaries_;
  Status* status_;
};

/// Makes a `Loaded` function of `recipe` for each device.
template <typename Loaded, typename Recipe>
std::shared_ptr<const Prebuilt> loader_of(Recipe recipe) {
  class Loader final : public Prebuilt {
   public:
    explicit Loader(Recipe own) : recipe_(std::move(own)) {}
    std::shared_ptr<const Function> load(Device& device) const override {
      return std::make_shared<Loaded>(recipe_, device);
    }

   private:
    Recipe recipe_;
  };
  return std::make_shared<Loader>(std::move(recipe));
}

void plan_branch(CallPlanner planner, PlannedKernel& kernel);
void plan_loop(CallPlanner planner, PlannedKernel& kernel);
void plan_host_step(CallPlanner planner, PlannedKernel& kernel);

}  // namespace thor::calls
