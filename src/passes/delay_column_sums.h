#pragma once

#include "ir/graph.h"

namespace thor {

/// Moves each reduction down columns, with the small values that follow from it, to just before they are needed.
/// Kernels run in the order of their nodes, and one that walks columns can do little else. Once it comes late, it finds
/// stored what a contraction's epilogue or a kernel of rows has made, as the gradient of a bias or a gain should.
///   before:  %2 = reduce sum %1 axes [0] : f32[64]
///            %3 = contract %1 (i, s0), %0 (s0, j) : f32[512, 8]
///   after:   %2 = contract %1 (i, s0), %0 (s0, j) : f32[512, 8]
///            %3 = reduce sum %1 axes [0] : f32[64]
Graph delay_column_sums(const Graph& graph);

}  // namespace thor
