#pragma once

#include "ir/graph.h"

namespace thor {

/// Retypes complex inputs and outputs as the pairs of reals that their memory holds. No later stage sees a complex.
///   before:  %0 = input 0 : c64[8]
///            %1 = to_pairs %0 : f32[8, 2]
///            %2 = negative %1 : f32[8, 2]
///            %3 = from_pairs %2 : c64[8]
///   after:   %0 = input 0 : f32[8, 2]
///            %1 = negative %0 : f32[8, 2]
Graph lower_complex(const Graph& graph);

}  // namespace thor
