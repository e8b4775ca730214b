#pragma once

#include <map>

#include "fusion/cost_model.h"
#include "ir/graph.h"

namespace thor {

/// Makes one node of each contraction with a softmax over its summed axis. It goes by which elements each step reads,
/// so views, casts, scales and the place of the division do not matter.
///   before:  %2 = exp %0 : f32[8, 8]
///            %3 = reduce sum %2 axes [1] : f32[8]
///            %4 = view %3 (i, j) -> (i) : f32[8, 8]
///            %5 = divide %2, %4 : f32[8, 8]
///            %6 = contract %5 (i, s0), %1 (s0, j) : f32[8, 6]
///   after:   %2 = attention %0 (i, s0), %1 (s0, j) : f32[8, 6]
Graph recognize_attention(const Graph& graph, const CostModel& model);

/// For a front end that differentiates, and so needs the nodes before any pass has run. It appends to `graph`, which
/// has no duplicates, a replacement for each node that `recognize_attention` would replace, and returns them by that
/// node.
std::map<NodeId, NodeId> append_attention(Graph& graph, const CostModel& model);

}  // namespace thor
