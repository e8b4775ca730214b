#pragma once

#include "ir/graph.h"

namespace thor {

/// How a complex array lies in memory: as reals, with a last axis that holds the real part and then the imaginary.
TensorType pairs_of(TensorType type);

/// The only operations on complex values. One reads a complex input as its pairs; the other makes a complex output.
NodeId to_pairs(Graph& graph, NodeId source);
NodeId from_pairs(Graph& graph, NodeId pairs);

}  // namespace thor
