#pragma once

#include <vector>

#include "fusion/planner.h"
#include "nest/nest.h"

namespace thor {

/// Where an array lies.
struct Placement {
  int32_t buffer = -1;
  Strides strides;
  bool aligned = false;
  bool partial = false;  ///< See `kernel::Memory`.
};

/// The loop nest of one group. Both vectors are indexed by `NodeId`: `inputs` places each input, and `stored` each
/// node that this group or an earlier one stores.
kernel::Nest lower(const Graph& graph, const Fusion& fusion, GroupId group, const std::vector<Placement>& inputs,
                   const std::vector<Placement>& stored);

kernel::Nest lower_copy(const TensorType& type, const Placement& from, const Placement& to);

}  // namespace thor
