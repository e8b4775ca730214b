#pragma once

#include "ir/graph.h"

namespace thor {

/// Turns each contraction or sum of an elementwise function of a `Transient` node into a `Chain`. That is a contraction
/// over one axis, whose kernel computes the left operand, and the products in it, a tile at a time.
///   before:  %3 = transient %2 : f32[8, 8]
///            %4 = multiply %3, %0 : f32[8, 8]
///            %5 = contract %1 (s0, j), %4 (s0, i) : f32[8, 6]
///   after:   %3 = multiply %2, %0 : f32[8, 8]
///            %4 = chain %3 (s0, i), %1 (s0, j) : f32[8, 6]
Graph chain_contractions(const Graph& graph);

}  // namespace thor
