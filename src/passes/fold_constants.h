#pragma once

#include "ir/graph.h"

namespace thor {

/// Replaces whatever is empty, or computed from constants alone, by a constant, and drops steps that do nothing.
/// Only exact operations fold, so that a value never depends on whether it was folded.
///   before:  %1 = constant 2 : f64[]
///            %2 = astype %1 : f32[]
///            %3 = view %2 (i) -> () : f32[8]
///   after:   %3 = constant 2 : f32[8]
Graph fold_constants(const Graph& graph);

}  // namespace thor
