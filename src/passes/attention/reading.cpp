#include "passes/attention/reading.h"

#include <algorithm>
#include <utility>

namespace thor::attention {
namespace {

void append(Digits& digits, Digit digit) {
  if (digit.extent == 1) return;
  if (!digits.empty() && digits.back().extent * digits.back().stride == digit.stride) {
    digits.back().extent *= digit.extent;
  } else {
    digits.push_back(digit);
  }
}

Dim count(const Digits& digits) {
  Dim product = 1;
  for (const Digit& digit : digits) product *= digit.extent;
  return product;
}

/// Carries a reading from a node of `shape` to a source, in which a step along each axis moves by `steps`.
class Translation {
 public:
  Translation(const Shape& shape, Strides steps)
      : shape_(shape), strides_(row_major_strides(shape)), steps_(std::move(steps)), highest_(shape.size()) {}

  /// Fails if the loops do not part cleanly into the node's axes.
  std::optional<Reading> operator()(const Reading& reading, NodeId source, Dim offset) && {
    Reading moved{source, offset};
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      highest_[axis] = reading.offset / strides_[axis] % shape_[axis];
      moved.offset += highest_[axis] * steps_[axis];
    }
    const bool fits = translate(reading.results, moved.results) && translate(reading.keys, moved.keys);
    return fits ? std::optional(std::move(moved)) : std::nullopt;
  }

 private:
  bool translate(const Digits& digits, Digits& moved) {
    for (Digit digit : digits) {
      for (size_t axis = shape_.size(); axis-- > 0 && digit.extent > 1 && digit.stride > 0;) {
        if (digit.stride >= strides_[axis] * shape_[axis]) continue;
        const Dim step = digit.stride / strides_[axis];
        const Dim taken = std::min(digit.extent, (shape_[axis] - 1) / step + 1);
        highest_[axis] += (taken - 1) * step;
        if (digit.stride % strides_[axis] != 0 || digit.extent % taken != 0 || highest_[axis] >= shape_[axis])
          return false;
        append(moved, {taken, step * steps_[axis]});
        digit = {digit.extent / taken, digit.stride * taken};
      }
      if (digit.extent > 1 && digit.stride != 0) return false;
      append(moved, digit);
    }
    return true;
  }

  const Shape& shape_;
  Strides strides_;
  Strides steps_;
  Shape highest_;  ///< The coordinate that each axis reaches. One that overflowed would carry into the next.
};

}  // namespace

bool Reading::varies_with_key() const {
  return std::ranges::any_of(keys, [](const Digit& digit) { return digit.stride != 0; });
}

Reading Reader::whole(NodeId id) const {
  Reading reading{id};
  append(reading.results, {graph_[id].type.size(), 1});
  return reading;
}

Reading Reader::operand(Reading elementwise, int position) const {
  elementwise.node = graph_[elementwise.node].operands[position];
  return elementwise;
}

Reading Reader::origin(Reading reading) const {
  while (std::optional<Reading> next = beneath(reading)) reading = std::move(*next);
  return reading;
}

std::optional<Reading> Reader::beneath(const Reading& reading) const {
  const Node& node = graph_[reading.node];
  if (node.operands.empty()) return std::nullopt;
  const TensorType& source = graph_[node.operands[0]].type;
  if (node.op == Op::Cast) {
    const DType dtype = node.type.dtype;
    const bool keeps_digits =
        dtype == precision_ || size_of(dtype) > std::min(size_of(precision_), size_of(source.dtype));
    if (is_float(source.dtype) && is_float(dtype) && keeps_digits) return operand(reading, 0);
  }

  std::optional<Reading> moved;
  if (node.op == Op::Reshape) moved = operand(reading, 0);
  if (node.op == Op::View) {
    const Strides strides = row_major_strides(source.shape);
    Strides steps(node.type.rank());
    Dim offset = 0;
    for (int from = 0; from < source.rank(); ++from) {
      const AxisMap& map = node.as<ViewAttrs>().source_axes[from];
      offset += map.offset * strides[from];
      for (size_t axis = 0; axis < steps.size(); ++axis) steps[axis] += map.steps[axis] * strides[from];
    }
    moved = Translation(node.type.shape, std::move(steps))(reading, node.operands[0], offset);
  }
  if (moved) {
    moved->views = reading.views;
    moved->views.insert(moved->views.begin(), reading.node);
  }
  return moved;
}

std::optional<Reading> Reader::summed_operand(const Reading& contraction, int position) const {
  const Node& node = graph_[contraction.node];
  const Axes& axes = position == 0 ? node.as<ContractAttrs>().left_axes : node.as<ContractAttrs>().right_axes;
  if (std::ranges::count_if(axes, [](int axis) { return axis < 0; }) != 1) return std::nullopt;
  const Shape& shape = graph_[node.operands[position]].type.shape;
  const Strides strides = row_major_strides(shape);
  Strides steps(node.type.rank());
  Digits keys;
  for (size_t k = 0; k < axes.size(); ++k) {
    if (axes[k] < 0) append(keys, {shape[k], strides[k]});
    if (axes[k] >= 0) steps[axes[k]] = strides[k];
  }
  std::optional<Reading> moved =
      Translation(node.type.shape, std::move(steps))(contraction, node.operands[position], 0);
  if (moved) moved->keys = std::move(keys);
  return moved;
}

std::optional<Reading> Reader::reduced(const Reading& reading, Reduction kind) const {
  const Reading result = origin(reading);
  const Node& node = graph_[result.node];
  if (node.op != Op::Reduce || result.varies_with_key()) return std::nullopt;
  const auto& attrs = node.as<ReduceAttrs>();
  const Shape& shape = graph_[node.operands[0]].type.shape;
  const Strides strides = row_major_strides(shape);
  Strides steps;
  Digits keys;
  for (auto axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (std::ranges::count(attrs.axes, axis) > 0) {
      append(keys, {shape[axis], strides[axis]});
    } else {
      steps.insert(steps.begin(), strides[axis]);
    }
  }
  if (attrs.kind != kind || attrs.chunk > 0 || count(keys) != count(result.keys)) return std::nullopt;
  std::optional<Reading> moved = Translation(node.type.shape, std::move(steps))(result, node.operands[0], 0);
  if (moved) moved->keys = std::move(keys);
  return moved;
}

bool Reader::is_constant(const Reading& reading, double value) const {
  const Node& node = graph_[reading.node];  // Views and casts of constants have been folded.
  return node.op == Op::Constant && node.as<Scalar>().to_double() == value;
}

bool Reader::are_same(const Reading& first, const Reading& second) const {
  const Reading a = origin(first);
  const Reading b = origin(second);
  if (graph_[a.node].op == Op::Constant) return is_constant(b, graph_[a.node].as<Scalar>().to_double());
  return a.node == b.node && a.offset == b.offset && a.results == b.results && a.keys == b.keys;
}

}  // namespace thor::attention
