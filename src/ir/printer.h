#pragma once

#include <string>

#include "ir/graph.h"

namespace thor {

/// One line a node, then the outputs. Tests compare this text.
///   %2 = view %0 (i, j) -> (j, i + 2) : f32[6, 4]
std::string to_string(const Graph& graph);

}  // namespace thor
