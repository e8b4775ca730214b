#pragma once

#include <optional>
#include <vector>

#include "fusion/planner.h"

/// An update or a scatter changes part of an earlier array, so a series of them can share one buffer.
namespace thor {

/// The array in memory that the stored node `id` changes part of, if any.
std::optional<NodeId> base_of(const Graph& graph, const Fusion& fusion, NodeId id);

/// Whether changing `elements` of an array twice over, through a temporary, beats copying it whole.
inline bool is_small_part(Dim elements, const TensorType& array) { return elements < array.size() / 3; }

/// For each node, the position of the output whose buffer it should lie in: it is that output, or it becomes that
/// output through small changes.
std::vector<std::optional<size_t>> find_homes(const Graph& graph, const Fusion& fusion);

}  // namespace thor
