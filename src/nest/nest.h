#pragma once

#include <string>
#include <vector>

#include "nest/expressions.h"

namespace thor::kernel {

struct Store {
  Memory memory;
  Index index;
  ExprId value = kNoExpr;
  std::vector<Range> loops;  ///< The loops inside a row that it sits in, outermost first.
};

/// What a kernel computes, before any target decides how. Softmax is:
///   rows i0 < 8
///     %2 = load b0[1024 * i0 + i1]      %5 = exp %4
///     %3 = max i1 < 1024 of %2          %6 = sum i1 < 1024 of %5
///     %4 = subtract %2, %3              %7 = divide %5, %6
///     for i1 < 1024: b1[1024 * i0 + i1] = %7
/// Rows are independent and may run in any order. Within a row, each reduction belongs outside every loop that it does
/// not depend on. A buffer that is both read and written is read only at the element that is stored, and then all the
/// stores sit in the same loops: evaluate every value of an iteration before storing any.
struct Nest {
  Expressions exprs;         ///< Only those that the stores need.
  std::vector<LoopId> rows;  ///< Outermost first, by the layout of the first store. None has extent one.
  std::vector<Store> stores;

  Dim row_count() const { return exprs.iterations(loop_set(rows)); }
};

/// The rows that some range's limit depends on. Their iterations differ in length, so they cannot be vector lanes.
LoopSet ragged_rows(const Nest& nest);

/// Stores that sit in the same loops.
using StoreGroup = std::vector<const Store*>;
std::vector<StoreGroup> group_stores(const Nest& nest);

/// Everything that must be evaluated to perform `stores`.
std::vector<ExprId> roots_of(const StoreGroup& stores);
std::vector<ExprId> roots_of(const Nest& nest);

/// How the expressions under some roots divide around a loop.
struct LoopContents {
  std::vector<ExprId> invariant;  ///< To evaluate before the loop: independent of it, and used directly inside it.
  std::vector<ExprId> varying;    ///< To evaluate in its body, outside any deeper loop.
};
/// `deeper` are the loops inside `loops` that the roots may also depend on.
LoopContents contents(const Expressions& exprs, const std::vector<ExprId>& roots, LoopSet loops, LoopSet deeper = 0);

/// The cost of evaluating `expr` once, given its operands, in additions.
int own_cost(const Expr& expr);

/// An estimate of the additions that one row takes.
double row_cost(const Nest& nest);

std::string to_string(const Nest& nest);

}  // namespace thor::kernel
