#pragma once

#include "ir/graph.h"

namespace thor {

/// Merges each chain of views, and of reshapes, into one, and drops those that change nothing.
///   before:  %1 = view %0 (i, j) -> (j, i) : f32[8, 4]
///            %2 = view %1 (i, j) -> (i + 2, j) : f32[6, 4]
///   after:   %2 = view %0 (i, j) -> (j, i + 2) : f32[6, 4]
Graph fold_views(const Graph& graph);

}  // namespace thor
