#pragma once

#include "fusion/cost_model.h"
#include "ir/graph.h"

namespace thor {

/// Makes one node of each contraction with a softmax over its summed axis. It goes by which elements each step reads,
/// so views, casts, scales and the place of the division do not matter.
///   before:  %3 = max %2 over (1) ...  %6 = exp %5 ...  %7 = sum %6 over (1) ...
///            %9 = divide %6, %8 : f32[64, 64]
///            %10 = contract %9, %1 : f32[64, 16]
///   after:   %3 = attention %2, %1 : f32[64, 16]
Graph recognize_attention(const Graph& graph, const CostModel& model);

}  // namespace thor
