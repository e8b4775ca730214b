#pragma once

#include <vector>

#include "fusion/kinds.h"

namespace thor {

/// A second opinion on a node that `check_recomputation` would store. A summary counts all that lies upstream, along
/// every path. This counts each operation once, and stops at what other kernels need anyway: those that `pending`, by
/// node, holds demands for. A gradient reads most of the forward values, so there the two differ widely.
bool is_cheap_to_repeat(const FusionContext& context, const std::vector<Group>& groups,
                        const std::vector<std::vector<Demand>>& pending, NodeId id, const std::vector<Demand>& demands);

}  // namespace thor
