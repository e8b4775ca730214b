#pragma once

#include <optional>
#include <vector>

#include "nest/nest.h"

namespace thor::kernel {

/// Whether `index` is a sum of counters, with no quotient or checked index, and so has a stride along every loop.
bool is_affine(const Expressions& exprs, const Index& index);

/// The loops that may stop short of their extents, beyond which an index may be out of bounds.
LoopSet limited_loops(const Nest& nest);

/// `roots` and all that they need, other than `leaf` and through it. Readers come first.
std::vector<ExprId> reachable(const Expressions& exprs, const std::vector<ExprId>& roots, ExprId leaf = kNoExpr);

/// The load that is like `load`, but `distance` elements further on.
std::optional<ExprId> neighbour_of(const Expressions& exprs, const Expr& load, Dim distance);

}  // namespace thor::kernel
