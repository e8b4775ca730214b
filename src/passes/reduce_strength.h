#pragma once

#include "ir/graph.h"

namespace thor {

/// Gives powers by 2, 0.5, -1, 1 and 0 the meaning that NumPy gives them, and turns division by a power of two into
/// the multiplication that has the same bits.
///   before:  %2 = pow %0, %1 : f32[8]        (%1 = constant 2)
///   after:   %2 = multiply %0, %0 : f32[8]
Graph reduce_strength(const Graph& graph);

}  // namespace thor
