#pragma once

#include <vector>

#include "fusion/cost_model.h"
#include "fusion/group.h"
#include "ir/graph.h"
#include "ir/layout.h"

namespace thor {

struct Fusion {
  std::vector<Group> groups;  ///< They run from the last to the first.
  // These are indexed by `NodeId`.
  std::vector<GroupId> stored_by;    ///< `kNoGroup` if its readers compute it.
  std::vector<GroupId> last_reader;  ///< For inputs and stored nodes; `kNoGroup` if there is none.
  std::vector<Layout> layouts;
};

/// Whether `output` stores an input over itself, which takes no kernel.
bool is_unchanged(const Graph& graph, const Output& output);

/// Whether `node` is an argument that kernels read through a pointer.
bool is_in_memory(const Node& node);

/// Divides a graph into kernels in one sweep from the outputs backwards. By the time it reaches a node it knows every
/// way in which that node is read. The readers then compute it themselves, or, if a kernel kind or the cost model
/// refuses, it is stored: by its earliest reader, by a sibling that reads the same data, or by a new kernel.
Fusion plan_fusion(const Graph& graph, const CostModel& model);

std::string to_string(const Fusion& fusion);

}  // namespace thor
