#pragma once

#include <optional>
#include <vector>

#include "nest/nest.h"

/// The structure of the nests that `Backend::contract` gets. Each is an ordinary nest whose rows are all of its stores'
/// loops, so what is found here only ever buys speed. Lists of loops are outermost first, and any may be empty.
namespace thor::kernel {

/// `sum = Σ left * right`. The nest's stores, with `sum` as a leaf, are the epilogue.
struct Contraction {
  ExprId sum = kNoExpr;
  ExprId left = kNoExpr;  ///< Both have the dtype of `sum` and hold no reduction: see `without_widening`.
  ExprId right = kNoExpr;
  std::vector<LoopId> batch;       ///< Rows that both operands depend on.
  std::vector<LoopId> left_only;   ///< Rows that `right` does not depend on.
  std::vector<LoopId> right_only;  ///< Rows that only `right` depends on.
  std::vector<LoopId> summed;

  Contraction swapped() const { return {sum, right, left, batch, right_only, left_only, summed}; }
};
std::optional<Contraction> find_contraction(const Nest& nest);

/// `result = Σ softmax(score) * value`, both over `keys`; or a chain, `Σ score * value`, as attention's gradients are.
/// The nest's stores, with `result` as a leaf, are the epilogue, but see `take_row_stores`.
struct Attention {
  ExprId result = kNoExpr;
  ExprId score = kNoExpr;  ///< Both have the dtype of `result`.
  ExprId value = kNoExpr;
  ExprId highest = kNoExpr;  ///< Of the scores. A chain has neither this nor the next.
  ExprId total = kNoExpr;    ///< Of `exp(score - highest)`.
  /// The reductions in `score`. Each `left` is a query and each `right` a key; the lists of rows are empty.
  std::vector<Contraction> products;
  std::vector<LoopId> batch;     ///< Rows that a key depends on, or both `score` and `value`.
  std::vector<LoopId> queries;   ///< The other rows that `score` depends on.
  std::vector<LoopId> features;  ///< The rest.
  LoopId keys = 0;

  bool has_softmax() const { return total != kNoExpr; }
};
std::optional<Attention> find_attention(const Nest& nest);
/// Takes from `nest` the stores that are made of `highest` and `total`, and so are the same for all features.
std::vector<Store> take_row_stores(Nest& nest, const Attention& attention);

/// The narrowest float that `id` is an exact conversion of; otherwise `id`.
ExprId without_widening(const Expressions& exprs, ExprId id);

/// A key has no weight wherever `condition`, which does not depend on the products, differs from `keeps`.
struct Mask {
  ExprId condition = kNoExpr;
  bool keeps = true;
  /// The infinity is added to the product, so a key that is not finite makes the score NaN instead. Such keys may not
  /// be skipped.
  bool needs_finite_keys = false;
};
std::vector<Mask> find_masks(const Expressions& exprs, const Attention& attention);

/// Sums of counters that are all at least zero wherever `mask` keeps a score. Their coefficients may differ between
/// nests that share a kernel. A tile is ruled out if one of them is negative all over it.
std::vector<Index> bounds_of(const Expressions& exprs, const Mask& mask);
/// Whether `mask` keeps every score that meets all of those bounds.
bool equals_its_bounds(const Expressions& exprs, const Mask& mask);

}  // namespace thor::kernel
