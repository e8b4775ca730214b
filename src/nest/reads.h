#pragma once

#include <vector>

#include "nest/expressions.h"

namespace thor::kernel {

/// Whether `index` is a sum of counters, with no quotient or checked index, and so has a stride along every loop.
bool is_affine(const Expressions& exprs, const Index& index);

/// `roots` and all that they need, other than `leaf` and through it. Readers come first.
std::vector<ExprId> reachable(const Expressions& exprs, const std::vector<ExprId>& roots, ExprId leaf = kNoExpr);

}  // namespace thor::kernel
