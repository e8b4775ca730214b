#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "ir/contraction_shapes.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace thor {
namespace {

void check_axis(std::string_view operation, int axis, const TensorType& type) {
  if (axis < 0 || axis >= type.rank()) throw ValueError(operation, "{} has no axis {}.", type, axis);
}

void check_shape(std::string_view operation, const TensorType& type) {
  Dim bytes = size_of(type.dtype);
  for (const Dim extent : type.shape) {
    if (extent < 0) throw ValueError(operation, "{} has a negative extent.", type);
    if (__builtin_mul_overflow(bytes, std::max<Dim>(extent, 1), &bytes))
      throw ValueError(operation, "{} is too big: its size in bytes must fit in 63 bits.", type);
  }
}

void check_accumulator(Reduction kind, const TensorType& type) {
  const bool arithmetic = kind == Reduction::Sum || kind == Reduction::Prod;
  if (arithmetic && (type.dtype == DType::Bool || is_narrow_float(type.dtype)))
    throw TypeError(to_string(kind), "cannot accumulate in {}. Cast to a wider dtype first.", type);
}

bool stays_within(const AxisMap& map, const Shape& shape, Dim extent) {
  Dim low = map.offset;
  Dim high = map.offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& end = map.steps[axis] < 0 ? low : high;
    Dim reach = 0;
    if (__builtin_mul_overflow(map.steps[axis], shape[axis] - 1, &reach) || __builtin_add_overflow(end, reach, &end))
      return false;
  }
  return low >= 0 && high < extent;
}

AxisMap along(int axis, int rank, Dim offset, Dim step) {
  AxisMap map{offset, std::vector<Dim>(rank)};
  map.steps[axis] = step;
  return map;
}

/// The type of the elements of `from` that `indices` and `axes` pick.
TensorType gathered_type(std::string_view operation, const Graph& graph, const TensorType& from,
                         const std::vector<NodeId>& indices, const Axes& axes) {
  if (indices.empty() || std::ssize(axes) != from.rank() ||
      std::ranges::count(axes, GatherAttrs::kIndexed) != std::ssize(indices))
    throw ValueError(operation, "axes {} do not match {} and {} index arrays.", axes, from, indices.size());
  TensorType type{from.dtype, graph.type_of(indices[0]).shape};
  for (const NodeId index : indices)
    if (graph.type_of(index) != TensorType{DType::I64, type.shape})
      throw TypeError(operation, "indices must be i64{}, not {}.", type.shape, graph.type_of(index));
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (axes[axis] != GatherAttrs::kIndexed) {
      check_axis(operation, axes[axis], type);
      if (type.shape[axes[axis]] != from.shape[axis])
        throw ValueError(operation, "axis {} of {} does not match the indices, {}.", axis, from, type.shape);
    } else if (from.shape[axis] == 0 && type.size() > 0) {
      throw IndexError(operation, "every index is out of bounds for the empty axis {} of {}.", axis, from);
    }
  }
  return type;
}

}  // namespace

const TensorType& Graph::type_of(NodeId id) const {
  if (id < 0 || id >= size()) throw ValueError("graph", "there is no node {}.", id);
  return nodes_[id].type;
}

NodeId Graph::append(Node node) {
  if (!node.origin) node.origin = origin_;

  check_shape(info(node.op).name, node.type);
  if (node.op == Op::Input) inputs_.push_back(size());
  nodes_.push_back(std::move(node));
  return size() - 1;
}

NodeId Graph::input(TensorType type, Strides strides, Passing passing) {
  if (strides.size() != type.shape.size()) throw ValueError("input", "strides {} do not fit {}.", strides, type);
  if (passing == Passing::Value && type.rank() != 0) throw ValueError("input", "{} cannot be passed by value.", type);
  return append(
      {Op::Input, std::move(type), {}, InputAttrs{static_cast<int>(inputs_.size()), std::move(strides), passing}});
}

NodeId Graph::constant(Scalar value, Shape shape) {
  return append({Op::Constant, {value.dtype, std::move(shape)}, {}, value});
}

NodeId Graph::iota(Dim length) { return append(Node{Op::Iota, {DType::I64, {length}}}); }

NodeId Graph::elementwise(Op op, std::vector<NodeId> operands) {
  const OpInfo& rule = info(op);
  if (rule.result == ResultRule::Given || std::ssize(operands) != rule.arity)
    throw ValueError(rule.name, "is not an elementwise operation of {} operands.", operands.size());
  TensorType type = type_of(operands.back());
  for (size_t k = 0; k < operands.size(); ++k) {
    const TensorType& actual = type_of(operands[k]);
    if (actual.shape != type.shape) throw ValueError(rule.name, "the shapes of {} and {} differ.", actual, type);
    const DType expected = op == Op::Where && k == 0 ? DType::Bool : type.dtype;
    if (actual.dtype != expected) throw TypeError(rule.name, "operand {} is {}, not {}.", k, actual, expected);
  }
  if ((rule.accepts & kind_set(info(type.dtype).kind)) == 0) throw TypeError(rule.name, "is not defined for {}.", type);
  if (op == Op::Threefry && type.dtype != DType::U64) throw TypeError(rule.name, "takes u64, not {}.", type);
  if (rule.result == ResultRule::Bool) type.dtype = DType::Bool;
  return append({op, std::move(type), std::move(operands)});
}

NodeId Graph::cast(NodeId source, DType dtype) { return append({Op::Cast, {dtype, type_of(source).shape}, {source}}); }

NodeId Graph::bitcast(NodeId source, DType dtype) {
  const TensorType& from = type_of(source);
  const auto is_number = [](DType type) { return (kNumbers & kind_set(info(type).kind)) != 0; };
  if (size_of(from.dtype) != size_of(dtype) || !is_number(from.dtype) || !is_number(dtype))
    throw TypeError("bitcast", "cannot read the bits of {} as {}.", from, dtype);
  return append({Op::Bitcast, {dtype, from.shape}, {source}});
}

NodeId Graph::view(NodeId source, Shape shape, std::vector<AxisMap> source_axes) {
  const TensorType& from = type_of(source);
  TensorType type{from.dtype, std::move(shape)};
  check_shape("view", type);
  if (std::ssize(source_axes) != from.rank()) throw ValueError("view", "needs one map for each axis of {}.", from);
  for (int axis = 0; axis < from.rank(); ++axis) {
    const AxisMap& map = source_axes[axis];
    if (std::ssize(map.steps) != type.rank() || (type.size() > 0 && !stays_within(map, type.shape, from.shape[axis])))
      throw ValueError("view", "{} at offset {} with steps {} leaves axis {} of {}.", type, map.offset, map.steps, axis,
                       from);
  }
  return append({Op::View, std::move(type), {source}, ViewAttrs{std::move(source_axes)}});
}

NodeId Graph::broadcast(NodeId source, Shape shape) {
  const TensorType& from = type_of(source);
  const int rank = static_cast<int>(shape.size());
  std::vector<AxisMap> maps;
  for (int axis = 0; axis < from.rank(); ++axis) {
    const int target = axis + rank - from.rank();
    if (target < 0 || (from.shape[axis] != 1 && from.shape[axis] != shape[target]))
      throw ValueError("broadcast", "cannot broadcast {} to shape {}.", from, shape);
    maps.push_back(along(target, rank, 0, from.shape[axis] == 1 ? 0 : 1));
  }
  return view(source, std::move(shape), std::move(maps));
}

NodeId Graph::reshape(NodeId source, Shape shape) {
  const TensorType& from = type_of(source);
  TensorType type{from.dtype, std::move(shape)};
  check_shape("reshape", type);
  if (type.size() != from.size()) throw ValueError("reshape", "cannot reshape {} to {}.", from, type.shape);
  return append({Op::Reshape, std::move(type), {source}});
}

NodeId Graph::concat(std::vector<NodeId> pieces, int axis) {
  if (pieces.empty()) throw ValueError("concat", "needs at least one array.");
  TensorType type = type_of(pieces[0]);
  check_axis("concat", axis, type);
  Dim total = 0;
  for (const NodeId piece : pieces) {
    const TensorType& next = type_of(piece);
    if (next.rank() == type.rank()) type.shape[axis] = next.shape[axis];
    if (next != type)
      throw ValueError("concat", "cannot join {} and {} along axis {}.", type_of(pieces[0]), next, axis);
    if (__builtin_add_overflow(total, next.shape[axis], &total))
      throw ValueError("concat", "the result is too big: its size in bytes must fit in 63 bits.");
  }
  type.shape[axis] = total;
  return append({Op::Concat, std::move(type), std::move(pieces), ConcatAttrs{axis}});
}

NodeId Graph::update(NodeId base, NodeId values, std::vector<Dim> starts, std::vector<Dim> steps) {
  const TensorType type = type_of(base);
  const TensorType region = type_of(values);
  const int rank = type.rank();
  if (region.dtype != type.dtype || region.rank() != rank || std::ssize(starts) != rank || std::ssize(steps) != rank)
    throw ValueError("update", "cannot place {} in {} at {} with steps {}.", region, type, starts, steps);
  std::vector<AxisMap> forwards;
  bool flipped = false;
  for (int axis = 0; axis < rank; ++axis) {
    const AxisMap placed = along(axis, rank, starts[axis], steps[axis]);
    if (steps[axis] == 0 || (region.size() > 0 && !stays_within(placed, region.shape, type.shape[axis])))
      throw ValueError("update", "{} from {} in steps of {} leaves axis {} of {}.", region, starts[axis], steps[axis],
                       axis, type);
    const Dim last = region.shape[axis] - 1;
    forwards.push_back(steps[axis] < 0 ? along(axis, rank, last, -1) : along(axis, rank, 0, 1));
    flipped |= steps[axis] < 0;
    if (steps[axis] < 0) starts[axis] += steps[axis] * last;
    steps[axis] = last == 0 ? 1 : std::abs(steps[axis]);
  }
  if (flipped) values = view(values, region.shape, std::move(forwards));
  return append({Op::Update, type, {base, values}, UpdateAttrs{std::move(starts), std::move(steps)}});
}

NodeId Graph::gather(NodeId source, const std::vector<NodeId>& indices, Axes result_axes) {
  TensorType type = gathered_type("gather", *this, type_of(source), indices, result_axes);
  std::vector<NodeId> operands{source};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return append({Op::Gather, std::move(type), std::move(operands), GatherAttrs{std::move(result_axes)}});
}

NodeId Graph::scatter(NodeId base, NodeId values, const std::vector<NodeId>& indices, ScatterAttrs attrs) {
  TensorType type = type_of(base);
  const TensorType& placed = type_of(values);
  if (placed != gathered_type("scatter", *this, type, indices, attrs.value_axes))
    throw ValueError("scatter", "the values, {}, do not match {} and their indices.", placed, type);
  if (attrs.combine && finds_position(*attrs.combine))
    throw ValueError("scatter", "cannot combine values by {}.", *attrs.combine);
  if (attrs.combine) check_accumulator(*attrs.combine, type);
  std::vector<NodeId> operands{base, values};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return append({Op::Scatter, std::move(type), std::move(operands), std::move(attrs)});
}

NodeId Graph::reduce(NodeId source, Reduction kind, Axes axes, Dim chunk) {
  const TensorType& from = type_of(source);
  const std::string name = to_string(kind);
  check_accumulator(kind, from);
  if ((finds_position(kind) && axes.size() != 1) || (chunk > 0 && axes.empty()))
    throw ValueError(name, "cannot reduce {} over axes {}.", from, axes);
  std::vector<bool> reduced(from.rank());
  for (const int axis : axes) {
    check_axis(name, axis, from);
    if (reduced[axis]) throw ValueError(name, "axes {} of {} repeat.", axes, from);
    if (from.shape[axis] == 0 && kind != Reduction::Sum && kind != Reduction::Prod && from.dtype != DType::Bool)
      throw ValueError(name, "axis {} of {} is empty, and the operation has no identity.", axis, from);
    reduced[axis] = true;
  }
  TensorType type{finds_position(kind) ? DType::I64 : from.dtype, {}};
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (!reduced[axis]) type.shape.push_back(from.shape[axis]);
    if (chunk > 0 && axis == axes[0]) type.shape.push_back(ceil_div(from.shape[axis], chunk));
  }
  return append({Op::Reduce, std::move(type), {source}, ReduceAttrs{kind, std::move(axes), chunk}});
}

NodeId Graph::scan(NodeId source, Reduction kind, int axis) {
  const TensorType& type = type_of(source);
  if (finds_position(kind)) throw ValueError("scan", "cannot accumulate {}.", kind);
  check_accumulator(kind, type);
  check_axis("scan", axis, type);
  return append({Op::Scan, type, {source}, ScanAttrs{kind, axis}});
}

NodeId Graph::sort(NodeId source, SortAttrs attrs) {
  const TensorType& type = type_of(source);
  check_axis("sort", attrs.axis, type);
  return append({Op::Sort, {attrs.positions ? DType::I64 : type.dtype, type.shape}, {source}, attrs});
}

NodeId Graph::contract(NodeId left, NodeId right, Axes left_axes, Axes right_axes) {
  const DType dtype = type_of(left).dtype;
  if (dtype != type_of(right).dtype || dtype == DType::Bool)
    throw TypeError("contract", "needs numbers of one dtype, not {} and {}.", type_of(left), type_of(right));
  ContractAttrs attrs{std::move(left_axes), std::move(right_axes)};
  Shape shape = contracted_shape(attrs, type_of(left), type_of(right)).result;
  return append({Op::Contract, {dtype, std::move(shape)}, {left, right}, std::move(attrs)});
}

NodeId Graph::attention(NodeId scores, NodeId values, Axes score_axes, Axes value_axes) {
  if (!is_float(type_of(scores).dtype) || !is_float(type_of(values).dtype))
    throw TypeError("attention", "needs floats, not {} and {}.", type_of(scores), type_of(values));
  ContractAttrs attrs{std::move(score_axes), std::move(value_axes)};
  auto [shape, summed] = contracted_shape(attrs, type_of(scores), type_of(values));
  if (summed.size() != 1 || summed[0] < 2)
    throw ValueError("attention", "needs one summed axis of two or more keys, not {}.", summed);
  return append({Op::Attention, {type_of(values).dtype, std::move(shape)}, {scores, values}, std::move(attrs)});
}

NodeId Graph::convolve(NodeId input, NodeId weight, ConvolveAttrs attrs) {
  const DType dtype = type_of(input).dtype;
  if (dtype != type_of(weight).dtype || dtype == DType::Bool)
    throw TypeError("convolve", "needs numbers of one dtype, not {} and {}.", type_of(input), type_of(weight));
  Shape shape = convolved_shape(attrs, type_of(input), type_of(weight));
  return append({Op::Convolve, {dtype, std::move(shape)}, {input, weight}, std::move(attrs)});
}

void Graph::add_output(NodeId node, Strides strides) {
  const TensorType& type = type_of(node);
  bool gapless = std::ssize(strides) == type.rank();
  if (gapless && type.size() > 0) {
    const Strides dense = dense_strides(type.shape, memory_order(strides));
    for (int axis = 0; axis < type.rank(); ++axis) gapless &= type.shape[axis] == 1 || strides[axis] == dense[axis];
  }
  if (!gapless) throw ValueError("output", "strides {} do not lay out {} without gaps.", strides, type);
  outputs_.push_back({node, std::move(strides), std::nullopt});
}

void Graph::overwrite_input(int position, NodeId node) {
  if (position < 0 || position >= std::ssize(inputs_)) throw ValueError("output", "there is no input {}.", position);
  const Node& target = nodes_[inputs_[position]];
  const bool taken = std::ranges::any_of(outputs_, [&](const Output& other) { return other.overwrites == position; });
  if (taken || target.type != type_of(node) || target.as<InputAttrs>().passing == Passing::Value)
    throw ValueError("output", "{} cannot overwrite input {}, of type {}.", type_of(node), position, target.type);
  outputs_.push_back({node, target.as<InputAttrs>().strides, position});
}

}  // namespace thor
