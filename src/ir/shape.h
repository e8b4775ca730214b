#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/dtype.h"

namespace thor {

using Dim = int64_t;
using Shape = std::vector<Dim>;
using Strides = std::vector<Dim>;  ///< In elements; may be zero or negative.
using Axes = std::vector<int>;

Dim element_count(const Shape& shape);

/// The strides of a gapless array whose axes lie in memory in `order`, outermost first.
Strides dense_strides(const Shape& shape, const Axes& order);
Strides row_major_strides(const Shape& shape);

/// The axes from the largest stride to the smallest; ties keep their order.
Axes memory_order(const Strides& strides);

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Dim size() const { return element_count(shape); }
  Dim bytes() const { return size() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

std::string to_string(const TensorType& type);  ///< `f32[8, 4]`

}  // namespace thor
