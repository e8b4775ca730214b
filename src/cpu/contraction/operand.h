#pragma once

#include <vector>

#include "nest/nest.h"

namespace thor::cpu {

/// Several loops counted as one, outermost first. Neighbours that some expressions read as one are joined.
struct Walk {
  struct Axis {
    kernel::LoopId loop = 0;
    Dim extent = 1;  ///< The loop's own, times those of the loops that it absorbed.
  };
  std::vector<Axis> axes;
  std::vector<kernel::LoopId> absorbed;  ///< Their counters stay at zero.

  Dim size() const;
  const Axis& inner() const { return axes.back(); }
  Walk outer() const { return {{axes.begin(), axes.end() - 1}, absorbed}; }  ///< Without `inner`.
};

/// `loops`, each by itself.
Walk walk_of(const kernel::Expressions& exprs, const std::vector<kernel::LoopId>& loops);
/// `loops`, as the stores of `nest` see them when `leaf` is given.
Walk walk_of_epilogue(const kernel::Nest& nest, kernel::ExprId leaf, const std::vector<kernel::LoopId>& loops);

/// An expression as a matrix, with a line for each step of `side` and an element in it for each step of `depth`.
struct Operand {
  /// Neither list of loops is empty.
  Operand(const kernel::Expressions& exprs, kernel::ExprId value, const std::vector<kernel::LoopId>& side_loops,
          const std::vector<kernel::LoopId>& depth_loops, int lanes);

  kernel::ExprId value;
  Walk side;
  Walk depth;

  /// Whether it is a matrix in memory, with these strides, and so can be read where it lies.
  bool is_plain = false;
  Dim side_stride = 0;
  Dim depth_stride = 0;

  /// If it lies in memory as panels of this many lines side by side, each with a contiguous depth.
  Dim panel_width = 0;
  Dim panel_stride = 0;

  /// Roughly the cycles that an element takes to evaluate, with vector lanes along each of the two.
  double cost_along_side = 0;
  double cost_along_depth = 0;

  /// Whether lanes along the depth are so much cheaper that they repay a transposition.
  bool repays_turning() const;
  double cost_as_panel() const;
};

}  // namespace thor::cpu
