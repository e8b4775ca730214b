#pragma once

#include "ir/graph.h"

namespace thor {

/// The axes of a scatter's values that run along no axis of its base. Only values that differ in these can meet.
Axes colliding_axes(const Graph& graph, const Node& scatter);

/// How many values could meet in one element.
Dim most_collisions(const Graph& graph, const Node& scatter);

}  // namespace thor
