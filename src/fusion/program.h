#pragma once

#include <vector>

#include "fusion/planner.h"
#include "nest/nest.h"
#include "runtime/plan.h"

namespace thor {

struct LoweredKernel {
  std::vector<kernel::Nest> sections;
  PlannedKernel description;        ///< All but its schedule.
  Node node;                        ///< The group's anchor, if it has one. A contraction or attention has one section.
  std::vector<StoredArray> arrays;  ///< If the anchor fuses nothing, its operands and then its result; no sections.
};

struct LoweredProgram {
  std::vector<PlannedBuffer> buffers;  ///< Temporaries have no place yet.
  std::vector<LoweredKernel> kernels;
};

/// Gives every stored node a buffer and lowers each group to loop nests. Where that is safe, a result goes straight
/// over the input that it replaces, and an update or a scatter over the array that it changes.
LoweredProgram lower_program(const Graph& graph, const Fusion& fusion);

std::string to_string(const LoweredProgram& program);

}  // namespace thor
