#pragma once

#include <vector>

#include "ir/shape.h"

namespace thor {

/// The rows along one axis of a source array, and where each goes in a target. All is in elements.
struct StridedRows {
  struct Axis {
    Dim extent = 1;
    Dim source_stride = 0;
    Dim target_stride = 0;
  };

  Axis along;
  std::vector<Axis> across;  ///< The axes that number the rows.
  Dim source_start = 0;
  Dim target_start = 0;

  Dim count() const;
  /// Puts `across` in the source's order, fastest first, and joins the axes that run on from each other.
  void simplify();
};

/// Simplified already.
StridedRows rows_along(int axis, const Shape& shape, const Strides& source, const Strides& target);

}  // namespace thor
