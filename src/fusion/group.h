#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fusion/coordinates.h"
#include "fusion/refusal.h"
#include "ir/graph.h"

namespace thor {

/// Groups are numbered as the planner creates them, from the outputs backwards: a higher one runs earlier.
using GroupId = int;
inline constexpr GroupId kNoGroup = -1;

/// The part of a kernel that a read is for.
enum class Zone : uint8_t {
  Loops,    ///< Ordinary loops, or the epilogue of a contraction.
  Operand,  ///< An operand of a contraction, attention's values, or a scatter's values and indices.
  Score,    ///< Attention's scores, or a chain's weights.
  Memory,   ///< An operand of a kernel that fuses nothing, or the array that a scatter changes.
};

/// One way in which a kernel reads a node.
struct Demand {
  GroupId group = kNoGroup;
  Coordinates at;
  ExprId guard = kernel::kNoExpr;
  std::vector<Range> scope;  ///< The reduction loops around the read, outermost first.
  LoopSet scope_base = 0;    ///< The loops that the outermost of those reductions depends on.
  bool complete = true;      ///< Whether it reaches every element.
  uint64_t whole_axes =
      0;             ///< If not, a bit for each axis along which it is known to reach both ends, and all between.
  double share = 1;  ///< Of the iterations, those in which it is live.
  Zone zone = Zone::Loops;
};

struct StoredNode {
  NodeId node = 0;
  Demand where;
  std::string reason;  ///< Why its readers could not compute it themselves; empty for an output.
};

/// The nodes that become one kernel.
struct Group {
  Expressions exprs;
  std::vector<LoopId> loops;  ///< Over the first stored node, outermost first.
  /// Those of `loops` that run in parallel: all of them, until a reduction or a scan settles it.
  LoopSet rows = 0;
  bool rows_settled = false;

  /// The contraction, attention, scatter, sort or convolution that the kernel is built around, if any.
  std::optional<NodeId> anchor;
  int score_products = 0;  ///< The contractions that the kernel computes for the anchor's scores.

  std::vector<StoredNode> stored;
  std::vector<NodeId> members;  ///< Every node that it computes, readers first.
  int operations = 0;
  int loads = 0;
  int reductions = 0;
  double inner_work = 1;  ///< The most evaluations of one node for each iteration of `loops`.

  LoopSet all_loops() const { return kernel::loop_set(loops); }
  LoopSet loops_of(const Demand& demand) const;
  /// `demand`, outside the reductions that it does not depend on.
  Demand hoisted(Demand demand) const;
  /// The loops, reductions aside, inside which `demand` is evaluated.
  LoopSet enclosing_loops(const Demand& demand) const;
  /// How often `demand` is evaluated, if `loops` and its scope run around it.
  double evaluations(const Demand& demand, LoopSet loops) const;
};

}  // namespace thor
