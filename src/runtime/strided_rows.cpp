#include "runtime/strided_rows.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace thor {

Dim StridedRows::count() const {
  Dim rows = 1;
  for (const Axis& axis : across) rows *= axis.extent;
  return rows;
}

void StridedRows::simplify() {
  std::ranges::sort(across, {}, [](const Axis& axis) {
    return std::pair(std::abs(axis.source_stride), std::abs(axis.target_stride));
  });
  std::vector<Axis> joined;
  for (const Axis& axis : across) {
    if (axis.extent == 1) continue;
    if (!joined.empty() && axis.source_stride == joined.back().source_stride * joined.back().extent &&
        axis.target_stride == joined.back().target_stride * joined.back().extent) {
      joined.back().extent *= axis.extent;
    } else {
      joined.push_back(axis);
    }
  }
  across = std::move(joined);
}

StridedRows rows_along(int axis, const Shape& shape, const Strides& source, const Strides& target) {
  StridedRows rows;
  for (int k = 0; k < std::ssize(shape); ++k)
    (k == axis ? rows.along : rows.across.emplace_back()) = StridedRows::Axis{shape[k], source[k], target[k]};
  rows.simplify();
  return rows;
}

}  // namespace thor
