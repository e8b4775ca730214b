#pragma once

#include <span>

#include "ir/graph.h"

namespace thor {

/// Runs `graph` one node and one element at a time, on host memory: the oracle for every pass and schedule.
/// Each pointer is to the element at index zero; `outputs` has one for each of `graph.outputs()`, and an output that
/// overwrites an input ignores its own.
void interpret(const Graph& graph, std::span<void* const> inputs, std::span<void* const> outputs);

}  // namespace thor
