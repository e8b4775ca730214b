#pragma once

#include "ir/graph.h"

namespace thor {

/// Computes equal nodes once.
///   before:  %1 = exp %0 : f32[8]
///            %2 = exp %0 : f32[8]
///            %3 = add %1, %2 : f32[8]
///   after:   %1 = exp %0 : f32[8]
///            %2 = add %1, %1 : f32[8]
Graph share_duplicates(const Graph& graph);

}  // namespace thor
