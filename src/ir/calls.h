#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

/// Nodes that run other programs. A body's inputs and outputs are row-major, and it overwrites nothing.
/// Each function appends a call and gives consecutive `Result` nodes, one for each of its values.
namespace thor {

struct HostArray {
  void* data = nullptr;  ///< The element at index zero.
  TensorType type;
  Strides strides;
};

/// A pure function that the embedding language provides. What it throws reaches whoever ran the program.
class HostFunction {
 public:
  virtual ~HostFunction() = default;
  virtual std::string name() const = 0;
  virtual void call(std::span<const HostArray> operands, std::span<const HostArray> results) const = 0;
};

/// The operands are a 0-d bool, then the inputs of whichever body it picks.
std::vector<NodeId> add_branch(Graph& graph, std::vector<NodeId> operands, Graph if_true, Graph if_false);

/// The operands of a loop are its carries, then arrays of which each trip gets one row, then invariants. Its body takes
/// the trip's number and one input for each operand. It gives the next carries, then rows, which are stacked.
struct LoopForm {
  size_t carried = 0;
  size_t sliced = 0;
  /// With none, it goes on while the first carry, a 0-d bool, is true; and it neither slices nor stacks.
  std::optional<Dim> trips;
  bool reverse = false;  ///< Whether the trips' numbers count down.

  Dim number_of(Dim trip) const { return reverse && trips ? *trips - 1 - trip : trip; }
};

std::vector<NodeId> add_loop(Graph& graph, std::vector<NodeId> operands, Graph body, const LoopForm& form);
LoopForm form_of(const Graph& graph, const Node& loop);

std::vector<NodeId> add_host_step(Graph& graph, std::vector<NodeId> operands,
                                  std::shared_ptr<const HostFunction> function, std::vector<TensorType> results);

/// The operand that a result of a call is a new version of, if any: the two would best share their memory.
std::optional<size_t> origin_of(const Graph& graph, const Node& call, size_t result);

/// Whether a call reads this operand through a pointer. Bodies are given constants and scalar arguments as they are.
bool is_passed_in_memory(const Graph& graph, const Node& call, size_t operand);

}  // namespace thor
