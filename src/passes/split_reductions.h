#pragma once

#include "fusion/cost_model.h"
#include "ir/graph.h"

namespace thor {

/// Splits in two stages each reduction whose rows are too few, or too long and strided, to run well. The pieces
/// depend on shapes and the target alone, so results do not depend on the number of threads.
///   before:  %1 = sum %0 over [0] : f32[]                       (%0 : f32[1000000])
///   after:   %1 = sum %0 over [0] in runs of 32768 : f32[31]
///            %2 = sum %1 over [0] : f32[]
Graph split_reductions(const Graph& graph, const CostModel& model);

}  // namespace thor
