#pragma once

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

}  // namespace thor
