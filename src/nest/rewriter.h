#pragma once

#include <optional>
#include <vector>

#include "nest/nest.h"
#include "nest/scoped_memo.h"

namespace thor::kernel {

/// What becomes of one loop.
struct Replacement {
  std::vector<LoopId> loops;  ///< Run in its place, outermost first.
  Index counter;              ///< Its counter, in the new nest's expressions.
  Dim limit_scale = 1;
};

/// Copies stores into another nest with some loops replaced, simplifying on the way. Every loop transformation is
/// one of these.
class Rewriter {
 public:
  /// `to` has at least the loops of `from`.
  Rewriter(const Nest& from, Nest& to);

  void replace(LoopId loop, Replacement replacement);
  /// Keeps one iteration of a loop around the stores. A reduction that binds the same loop is left whole.
  void fix(LoopId loop, Dim counter) { fixed_counters_[loop] = Index{counter}; }
  /// Writes out, term by term, each of the `reductions`.
  void unroll(std::vector<ExprId> reductions) { unrolled_ = std::move(reductions); }

  /// Sets the new nest's rows, and appends `store`.
  void copy(const Store& store);
  void copy_all();

 private:
  Index rewrite(ExprId id);
  Index rewrite(const Index& index);
  ExprId value(ExprId id) { return rewrite(id).terms[0].expr; }
  Index rebuild(ExprId id);
  std::vector<Range> rewrite(const Range& range);
  ExprId body_with(const Expr& reduce, std::optional<Index> counter);
  ExprId write_out(const Expr& reduce);

  const Nest& from_;
  Nest& to_;
  std::vector<std::optional<Replacement>> replacements_;
  std::vector<std::optional<Index>> fixed_counters_;
  std::vector<ExprId> unrolled_;
  ScopedMemo<Index> memo_;
};

/// An empty nest with the loops of `nest`, to rewrite into.
inline Nest blank_like(const Nest& nest) { return {nest.exprs.without_expressions()}; }

/// Drops the expressions that no store needs.
Nest compact(const Nest& nest);

}  // namespace thor::kernel
