#include "ir/shape.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "support/format.h"

namespace thor {

Dim element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim{1}, std::multiplies<>());
}

Strides dense_strides(const Shape& shape, const Axes& order) {
  Strides strides(shape.size());
  Dim stride = 1;
  for (const int axis : std::views::reverse(order)) {
    strides[axis] = stride;
    stride *= std::max<Dim>(shape[axis], 1);
  }
  return strides;
}

Strides row_major_strides(const Shape& shape) { return dense_strides(shape, memory_order(Strides(shape.size()))); }

Axes memory_order(const Strides& strides) {
  Axes order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](int axis) { return std::abs(strides[axis]); });
  return order;
}

std::string to_string(const TensorType& type) { return format("{}{}", type.dtype, type.shape); }

}  // namespace thor
