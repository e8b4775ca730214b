#pragma once

#include "ir/graph.h"

namespace thor {

/// Turns a concatenation of very many pieces into a tree, which the planner can cut into kernels of bounded size.
///   before:  %40 = concat %0, ..., %39
///   after:   %40 = concat %0, ..., %23
///            %41 = concat %24, ..., %39
///            %42 = concat %40, %41
Graph split_wide_concats(const Graph& graph);

}  // namespace thor
