#pragma once

#include <functional>

#include "ir/graph.h"

namespace thor {

/// Appends to `rebuilt` what stands for `node`, whose operands are already those of `rebuilt`. `original` is its id
/// in the old graph.
using NodeRewrite = std::function<NodeId(Graph& rebuilt, Node node, NodeId original)>;

/// The sweep that passes are made of: rewrites, in order, each node that an output needs. Inputs are always kept.
Graph rebuild(const Graph& graph, const NodeRewrite& rewrite);

/// A cast of `id`, or `id` itself if it has that dtype.
NodeId converted(Graph& graph, NodeId id, DType dtype);

}  // namespace thor
