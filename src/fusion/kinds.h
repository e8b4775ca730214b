#pragma once

#include <vector>

#include "fusion/cost_model.h"
#include "fusion/group.h"
#include "fusion/refusal.h"
#include "fusion/summary.h"

/// What each kind of kernel can hold. Choosing parameters and lowering are each target's: see its schedule.
namespace thor {

/// Leaves room for the loops that later transformations add.
inline constexpr int kMaxPlannedLoops = kernel::kMaxLoops - 16;

/// What the checks know of the whole program.
struct FusionContext {
  const Graph& graph;
  const CostModel& model;
  std::vector<Layout> layouts;
  std::vector<Summary> summaries;
};

// map_kind.cpp

/// Refuses any more work in a kernel that has reached the cap on its size.
Refusal check_size(const Group& group);
/// How often `group` would evaluate `node` for `demand`.
double count_evaluations(const FusionContext& context, const Group& group, const Node& node, const Demand& demand);
/// What arithmetic on an element costs beyond the memory traffic that it hides behind.
double arithmetic_bytes(double additions, const CostModel& model);
/// Refuses to compute `id` once for each of `demands` where storing it is cheaper.
Refusal check_recomputation(const FusionContext& context, const std::vector<Group>& groups, NodeId id,
                            const std::vector<Demand>& demands);
/// Refuses to recompute one of a series of updates, which costs only its slice if it is stored in place.
Refusal check_update(const Graph& graph, const std::vector<Group>& groups, NodeId id,
                     const std::vector<Demand>& demands);
Refusal check_gather(const Graph& graph, NodeId id, const std::vector<Demand>& demands);
/// Refuses a reshape whose index arithmetic could overflow.
Refusal check_reshape(const Node& reshape, const Group& group, const Demand& demand);

// reduce_kind.cpp

/// Makes the loops that `demand` depends on the rows of `group`, so that the value is computed once for each row.
Refusal settle_rows_for(const FusionContext& context, Group& group, const Demand& demand);
Refusal check_reduction(const FusionContext& context, const Group& group, NodeId id, const Demand& demand);

// contract_kind.cpp

/// Whether the reader can compute a contraction or attention: as what it is built around, or as attention's scores.
Refusal check_contraction(const FusionContext& context, const Group& group, NodeId id, const Demand& demand);
/// Refuses what has no place in a kernel that is built around a contraction.
Refusal check_beside_contraction(const FusionContext& context, const Group& group, NodeId id, const Demand& demand);
/// Whether `demand` is for a value that differs from score to score, and so must never be stored to save arithmetic.
bool varies_with_each_score(const FusionContext& context, const Group& group, NodeId id, const Demand& demand);

// scatter_kind.cpp

/// Whether one thread applies, in turn, all the values that could meet. If not, they must be equal.
bool applies_values_in_order(const Graph& graph, const Node& scatter, const CostModel& model);
/// Whether `operand` is computed from the array that `scatter` changes, and so must be complete before it starts.
bool reads_base(const Graph& graph, const Node& scatter, NodeId operand);
Refusal check_beside_scatter(const Node& node);

// scan_kind.cpp

Refusal check_scan(const Node& scan, const Group& group, const Demand& demand);
/// The axis, if any, along which `id` reads a scan from its end. Its kernel can hold the scan by walking that
/// backwards.
std::optional<int> backward_axis(const Graph& graph, NodeId id);
/// For a `demand` that `check_scan` accepts.
void settle_rows_for_scan(const Node& scan, Group& group, const Demand& demand);

}  // namespace thor
