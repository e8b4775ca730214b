#pragma once

#include "fusion/cost_model.h"
#include "ir/graph.h"

namespace thor {

/// A few values for each row of a constant become selects, which fuse with their readers:
///   before:  %3 = scatter %1 into %0 (i) -> (i, %2) by sum : f32[8, 1000]
///   after:   %3 = where (j == %2[i]), %0 + %1[i], %0 : f32[8, 1000]
/// And where the target cannot apply values in order (see `applies_values_in_order`), they are sorted by index and
/// combined in a fixed tree. Every value of the scatter that remains agrees with those that it meets.
/// Elsewhere, the indices into an argument are checked first, so that a bad one leaves the caller's array as it was.
Graph expand_scatters(const Graph& graph, const CostModel& model);

}  // namespace thor
