#pragma once

#include "fusion/cost_model.h"
#include "ir/graph.h"

namespace thor {

/// Spells out, as a sum of products, each contraction that has too little reuse to repay tiling: those of a vector,
/// and tiny ones. They then fuse, split and vectorise as any reduction does.
///   before:  %2 = contract %0 (i, s0), %1 (s0) : f32[8]
///   after:   %2 = view %1 (i, j) -> (j) : f32[8, 4]
///            %3 = multiply %0, %2 : f32[8, 4]
///            %4 = reduce sum %3 axes [1] : f32[8]
Graph expand_thin_contractions(const Graph& graph, const CostModel& model);

}  // namespace thor
