#pragma once

#include <vector>

#include "ir/graph.h"

namespace thor {

/// How computing a value walks the memory beneath it. It is an estimate, which only ever affects speed.
struct Layout {
  Strides strides;    ///< Of its largest source; zero along an axis that no source varies on.
  Dim footprint = 0;  ///< The bytes of that source.

  Axes order() const;  ///< The best order for loops over the value, outermost first.
};

/// Indexed by `NodeId`.
std::vector<Layout> estimate_layouts(const Graph& graph);

}  // namespace thor
