#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace thor {

/// The memory of a row-major array.
using DenseBytes = std::vector<std::byte>;

/// The reference interpreter's branches, loops and host steps.
std::vector<DenseBytes> interpret_call(const Graph& graph, const Node& call, std::vector<DenseBytes> operands);

}  // namespace thor
