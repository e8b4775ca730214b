#pragma once

#include "ir/graph.h"

namespace thor {

/// Gives a value that is returned twice a second node, so that its own kernel can store both and none need copy it.
/// The gradients of two addends are such a pair.
///   before:  %1 = exp %0 : f32[8]
///            output %1
///            output %1
///   after:   %1 = exp %0 : f32[8]
///            %2 = reshape %1 : f32[8]
///            output %1
///            output %2
Graph separate_outputs(const Graph& graph);

}  // namespace thor
