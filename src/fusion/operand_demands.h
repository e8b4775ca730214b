#pragma once

#include <utility>
#include <vector>

#include "fusion/group.h"
#include "fusion/kinds.h"

namespace thor {

/// What `group` must read of the operands of `id`, to compute it for `demand`.
std::vector<std::pair<NodeId, Demand>> operand_demands(const FusionContext& context, Group& group, NodeId id,
                                                       const Demand& demand);

}  // namespace thor
