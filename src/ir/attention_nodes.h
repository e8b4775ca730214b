#pragma once

#include "ir/graph.h"

/// The nodes that attention's derivatives are made of.
namespace thor {

/// One of two terms whose sum is the logsumexp of each row of an attention's scores: the row's largest score if `term`
/// is zero, and the rest if it is one. Apart, they stay exact beside a mask such as -1e9. The node has the attention's
/// shape, with extent one along the features, and comes out of the attention's own kernel.
NodeId log_sum_exp(Graph& graph, NodeId attention, int term);

/// The value of `source`, which has an element for each score. Sums over it recompute it rather than store it: see
/// `chain_contractions`.
NodeId transient(Graph& graph, NodeId source);

/// The dtype in which a contraction, a chain or attention sums.
DType summing_dtype(const Graph& graph, const Node& node);

}  // namespace thor
