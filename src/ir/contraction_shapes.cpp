#include "ir/contraction_shapes.h"

#include <algorithm>

#include "support/error.h"

namespace thor {
namespace {

constexpr Dim kUnknown = -1;

bool has(const Axes& axes, int axis) { return std::ranges::find(axes, axis) != axes.end(); }

/// Records the extents of one operand, unless they disagree with those known.
bool record(ContractedShape& shape, const Axes& axes, const TensorType& operand) {
  if (std::ssize(axes) != operand.rank()) return false;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    Shape& extents = axes[axis] < 0 ? shape.summed : shape.result;
    const size_t place = axes[axis] < 0 ? ~axes[axis] : axes[axis];
    if (place >= extents.size()) extents.resize(place + 1, kUnknown);
    const bool disagrees = extents[place] != kUnknown && extents[place] != operand.shape[axis];
    if (disagrees || std::ranges::count(axes, axes[axis]) > 1) return false;
    extents[place] = operand.shape[axis];
  }
  return true;
}

}  // namespace

ContractedShape contracted_shape(const ContractAttrs& attrs, const TensorType& left, const TensorType& right) {
  ContractedShape shape;
  bool fits = record(shape, attrs.left_axes, left) && record(shape, attrs.right_axes, right) &&
              std::ranges::count(shape.result, kUnknown) == 0;
  for (int k = 0; k < std::ssize(shape.summed); ++k) fits &= has(attrs.left_axes, ~k) && has(attrs.right_axes, ~k);
  if (!fits)
    throw ValueError("contract", "axes {} and {} do not fit {} and {}.", attrs.left_axes, attrs.right_axes, left,
                     right);
  return shape;
}

ContractedShape contracted_shape(const Graph& graph, const Node& node) {
  return contracted_shape(node.as<ContractAttrs>(), graph[node.operands[0]].type, graph[node.operands[1]].type);
}

MatrixSizes matrix_sizes(const Graph& graph, const Node& node) {
  const auto& attrs = node.as<ContractAttrs>();
  MatrixSizes sizes{.summed = element_count(contracted_shape(graph, node).summed)};
  for (int axis = 0; axis < node.type.rank(); ++axis) {
    const bool in_left = has(attrs.left_axes, axis);
    const bool in_right = has(attrs.right_axes, axis);
    (in_left && in_right ? sizes.batch : in_left ? sizes.left : sizes.right) *= node.type.shape[axis];
  }
  return sizes;
}

Shape convolved_shape(const ConvolveAttrs& attrs, const TensorType& input, const TensorType& weight) {
  const auto spatial = std::ssize(attrs.strides);
  bool fits = input.rank() == spatial + 2 && weight.rank() == spatial + 2 && std::ssize(attrs.before) == spatial &&
              std::ssize(attrs.after) == spatial && std::ssize(attrs.dilations) == spatial && attrs.groups > 0 &&
              input.shape[1] == weight.shape[1] * attrs.groups && weight.shape[0] % attrs.groups == 0;
  Shape shape = fits ? Shape{input.shape[0], weight.shape[0]} : Shape{};
  for (int axis = 0; fits && axis < spatial; ++axis) {
    const Dim window = (weight.shape[axis + 2] - 1) * attrs.dilations[axis] + 1;
    const Dim padded = attrs.before[axis] + input.shape[axis + 2] + attrs.after[axis];
    fits = std::min({attrs.strides[axis], attrs.dilations[axis], window}) > 0 &&
           std::min(attrs.before[axis], attrs.after[axis]) >= 0 && window <= padded;
    if (fits) shape.push_back((padded - window) / attrs.strides[axis] + 1);
  }
  if (!fits)
    throw ValueError("convolve",
                     "{} in {} groups does not fit {} with strides {}, padding {} and {}, and dilations {}.", weight,
                     attrs.groups, input, attrs.strides, attrs.before, attrs.after, attrs.dilations);
  return shape;
}

}  // namespace thor
