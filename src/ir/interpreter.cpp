#include "ir/interpreter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <vector>

#include "ir/contraction_shapes.h"
#include "ir/evaluate.h"
#include "ir/interpret_call.h"
#include "support/error.h"

namespace thor {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is copied as the first bytes of Scalar::bits");

using Index = std::vector<Dim>;

Dim dot(const Index& index, const std::vector<Dim>& steps) {
  return std::inner_product(index.begin(), index.end(), steps.begin(), Dim{0});
}

/// Calls `visit` with every index of `shape`, in row-major order.
template <typename Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  Index index(shape.size());
  for (Dim remaining = element_count(shape); remaining > 0; --remaining) {
    visit(index);
    for (Dim axis = std::ssize(shape) - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

/// The value of a node: one `T` for each index, in row-major order.
template <typename T>
struct Array {
  Array() = default;
  explicit Array(const Shape& extents, const T& fill = {})
      : shape(extents), strides(row_major_strides(extents)), elements(element_count(extents), fill) {}

  T& operator[](const Index& index) { return elements[dot(index, strides)]; }
  const T& operator[](const Index& index) const { return elements[dot(index, strides)]; }

  Shape shape;
  Strides strides;
  std::vector<T> elements;
};

using Value = Array<Scalar>;
using Operands = std::vector<const Value*>;

template <typename Element>
Value generate(const Shape& shape, const Element& element) {
  Value result(shape);
  for_each_index(shape, [&](const Index& index) { result[index] = element(index); });
  return result;
}

Value load(const TensorType& type, const void* memory, const Strides& strides) {
  const int bytes = size_of(type.dtype);
  return generate(type.shape, [&](const Index& index) {
    Scalar element{type.dtype};
    std::memcpy(&element.bits, static_cast<const std::byte*>(memory) + dot(index, strides) * bytes, bytes);
    if (type.dtype == DType::Bool && element.bits != 0) element.bits = 1;
    return element;
  });
}

void store(const Value& value, void* memory, const Strides& strides) {
  for_each_index(value.shape, [&](const Index& index) {
    const int bytes = size_of(value[index].dtype);
    std::memcpy(static_cast<std::byte*>(memory) + dot(index, strides) * bytes, &value[index].bits, bytes);
  });
}

Value elementwise(const Node& node, const Operands& operands) {
  Value result(node.type.shape);
  std::vector<Scalar> arguments(operands.size());
  for (size_t position = 0; position < result.elements.size(); ++position) {
    for (size_t k = 0; k < operands.size(); ++k) arguments[k] = operands[k]->elements[position];
    result.elements[position] = evaluate(node.op, node.type.dtype, arguments);
  }
  return result;
}

Value view(const Node& node, const Value& source) {
  const std::vector<AxisMap>& maps = node.as<ViewAttrs>().source_axes;
  Index from(maps.size());
  return generate(node.type.shape, [&](const Index& index) {
    for (size_t axis = 0; axis < maps.size(); ++axis) from[axis] = maps[axis].offset + dot(index, maps[axis].steps);
    return source[from];
  });
}

Value reshape(const Node& node, const Value& source) {
  Value result(node.type.shape);
  result.elements = source.elements;
  return result;
}

/// Writes `values[i]` at `starts + steps * i`.
void place(Value& target, const Value& values, const Index& starts, const std::vector<Dim>& steps) {
  Index to(starts.size());
  for_each_index(values.shape, [&](const Index& index) {
    for (size_t axis = 0; axis < to.size(); ++axis) to[axis] = starts[axis] + steps[axis] * index[axis];
    target[to] = values[index];
  });
}

Value concat(const Node& node, const Operands& pieces) {
  const int axis = node.as<ConcatAttrs>().axis;
  Value result(node.type.shape);
  Index starts(node.type.rank());
  for (const Value* piece : pieces) {
    place(result, *piece, starts, std::vector<Dim>(starts.size(), 1));
    starts[axis] += piece->shape[axis];
  }
  return result;
}

Value update(const Node& node, Value base, const Value& values) {
  place(base, values, node.as<UpdateAttrs>().starts, node.as<UpdateAttrs>().steps);
  return base;
}

Dim checked_position(Dim index, Dim extent) {
  if (index < -extent || index >= extent)
    throw IndexError("indexing", "index {} is out of bounds for an axis of size {}", index, extent);
  return index < 0 ? index + extent : index;
}

/// The element of an array of `shape` that a gather or a scatter pairs with `index`.
Index picked(const Shape& shape, const Axes& axes, std::span<const Value* const> indices, const Index& index) {
  Index element(axes.size());
  auto next = indices.begin();
  for (size_t axis = 0; axis < axes.size(); ++axis)
    element[axis] = axes[axis] == GatherAttrs::kIndexed ? checked_position((**next++)[index].to_int(), shape[axis])
                                                        : index[axes[axis]];
  return element;
}

Value gather(const Node& node, const Operands& operands) {
  const Value& source = *operands[0];
  return generate(node.type.shape, [&](const Index& index) {
    return source[picked(source.shape, node.as<GatherAttrs>().result_axes, std::span(operands).subspan(1), index)];
  });
}

Value scatter(const Node& node, const Operands& operands) {
  const auto& attrs = node.as<ScatterAttrs>();
  Value result = *operands[0];
  const Value& values = *operands[1];
  for_each_index(values.shape, [&](const Index& index) {
    Scalar& element = result[picked(result.shape, attrs.value_axes, std::span(operands).subspan(2), index)];
    element = attrs.combine ? evaluate(combiner(*attrs.combine), node.type.dtype, std::array{element, values[index]})
                            : values[index];
  });
  return result;
}

/// Reduces the elements that it is given, in order.
class Accumulator {
 public:
  Accumulator(Reduction kind, DType dtype) : kind_(kind), value_(identity(kind, dtype)), wide_(value_.to_double()) {}

  void add(Scalar element) {
    if (finds_position(kind_)) {
      if (beats_best(element)) {
        value_ = element;
        best_position_ = count_;
      }
    } else if (is_wide()) {
      wide_ = kind_ == Reduction::Sum ? wide_ + element.to_double() : wide_ * element.to_double();
    } else {
      value_ = evaluate(combiner(kind_), value_.dtype, std::array{value_, element});
    }
    ++count_;
  }

  Scalar result() const {
    if (finds_position(kind_)) return Scalar::from_int(DType::I64, best_position_);
    return is_wide() ? Scalar::from_double(value_.dtype, static_cast<double>(wide_)) : value_;
  }

 private:
  bool is_wide() const { return is_float(value_.dtype) && (kind_ == Reduction::Sum || kind_ == Reduction::Prod); }

  bool beats_best(Scalar element) const {
    if (std::isnan(value_.to_double())) return false;
    if (std::isnan(element.to_double())) return true;
    const auto ordered = kind_ == Reduction::ArgMax ? std::array{value_, element} : std::array{element, value_};
    return evaluate(Op::Less, DType::Bool, ordered).bits != 0;
  }

  Reduction kind_;
  Scalar value_;
  long double wide_;
  Dim count_ = 0;
  Dim best_position_ = 0;
};

Value reduce(const Node& node, const Value& source, DType source_dtype) {
  const auto& attrs = node.as<ReduceAttrs>();
  Array<Accumulator> accumulators(node.type.shape, Accumulator(attrs.kind, source_dtype));
  Index to;
  for_each_index(source.shape, [&](const Index& index) {
    to.clear();
    for (int axis = 0; axis < std::ssize(index); ++axis) {
      if (std::ranges::count(attrs.axes, axis) == 0) to.push_back(index[axis]);
      if (attrs.chunk > 0 && axis == attrs.axes[0]) to.push_back(index[axis] / attrs.chunk);
    }
    accumulators[to].add(source[index]);
  });
  return generate(node.type.shape, [&](const Index& index) { return accumulators[index].result(); });
}

Value scan(const Node& node, const Value& source) {
  const auto& attrs = node.as<ScanAttrs>();
  Value result = source;
  if (result.elements.empty()) return result;
  Shape lines = source.shape;
  lines[attrs.axis] = 1;
  for_each_index(lines, [&](Index index) {
    Accumulator accumulator(attrs.kind, node.type.dtype);
    for (Dim& position = index[attrs.axis]; position < source.shape[attrs.axis]; ++position) {
      accumulator.add(source[index]);
      result[index] = accumulator.result();
    }
  });
  return result;
}

bool is_ascending(Scalar a, Scalar b) {
  if (std::isnan(b.to_double())) return !std::isnan(a.to_double());
  return evaluate(Op::Less, DType::Bool, std::array{a, b}).bits != 0;
}

Value sort(const Node& node, const Value& source) {
  const auto& attrs = node.as<SortAttrs>();
  Value result(node.type.shape);
  Shape lines = source.shape;
  lines[attrs.axis] = 1;
  std::vector<Dim> order(source.shape[attrs.axis]);
  for_each_index(lines, [&](const Index& line) {
    const auto place = [&](Dim position) { return dot(line, source.strides) + position * source.strides[attrs.axis]; };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](Dim a, Dim b) {
      if (attrs.descending) std::swap(a, b);
      return is_ascending(source.elements[place(a)], source.elements[place(b)]);
    });
    for (Dim k = 0; k < std::ssize(order); ++k)
      result.elements[place(k)] =
          attrs.positions ? Scalar::from_int(DType::I64, order[k]) : source.elements[place(order[k])];
  });
  return result;
}

/// Sums products: floats in more precision than any dtype has, integers with wrapping.
class ProductSum {
 public:
  void add(Scalar a, Scalar b) {
    if (is_float(a.dtype)) {
      real_ += static_cast<long double>(a.to_double()) * b.to_double();
    } else {
      whole_ += a.bits * b.bits;
    }
  }

  Scalar result(DType dtype) const {
    return is_float(dtype) ? Scalar::from_double(dtype, static_cast<double>(real_))
                           : Scalar::from_int(dtype, static_cast<int64_t>(whole_));
  }

 private:
  long double real_ = 0;
  uint64_t whole_ = 0;
};

Value contract(const Graph& graph, const Node& node, const Value& left, const Value& right) {
  const auto& attrs = node.as<ContractAttrs>();
  const Shape summed = contracted_shape(graph, node).summed;
  return generate(node.type.shape, [&](const Index& index) {
    ProductSum sum;
    for_each_index(summed, [&](const Index& term) {
      const auto element = [&](const Value& operand, const Axes& axes) {
        Dim place = 0;
        for (size_t k = 0; k < axes.size(); ++k)
          place += (axes[k] < 0 ? term[~axes[k]] : index[axes[k]]) * operand.strides[k];
        return operand.elements[place];
      };
      sum.add(element(left, attrs.left_axes), element(right, attrs.right_axes));
    });
    return sum.result(node.type.dtype);
  });
}

/// In float64, along the summed axis of an attention's scores.
Value softmax(const Node& node, Value scores) {
  const Axes& axes = node.as<ContractAttrs>().left_axes;
  const auto axis = std::ranges::find(axes, ~0) - axes.begin();
  Shape lines = scores.shape;
  lines[axis] = 1;
  std::vector<double> row(scores.shape[axis]);
  for_each_index(lines, [&](Index index) {
    Dim& key = index[axis];
    for (key = 0; key < std::ssize(row); ++key) row[key] = scores[index].to_double();
    const double highest = std::ranges::max(row);
    for (double& score : row) score = std::exp(score - highest);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (key = 0; key < std::ssize(row); ++key) scores[index] = Scalar::from_double(DType::F64, row[key] / total);
  });
  return scores;
}

Value log_sum_exp(const Node& node, const Node& attention, const Value& scores) {
  const Axes& axes = attention.as<ContractAttrs>().left_axes;
  const auto axis = std::ranges::find(axes, ~0) - axes.begin();
  std::vector<double> row(scores.shape[axis]);
  return generate(node.type.shape, [&](const Index& at) {
    Index index;
    for (const int label : axes) index.push_back(label < 0 ? 0 : at[label]);
    for (Dim& key = index[axis]; key < std::ssize(row); ++key) row[key] = scores[index].to_double();
    const double highest = std::ranges::max(row);
    double total = 0;
    for (const double score : row) total += std::exp(score - highest);
    return Scalar::from_double(node.type.dtype, node.as<ResultAttrs>().position == 0 ? highest : std::log(total));
  });
}

Value convolve(const Node& node, const Value& input, const Value& weight) {
  const auto& attrs = node.as<ConvolveAttrs>();
  Shape filter = weight.shape;
  filter[0] = 1;
  return generate(node.type.shape, [&](const Index& index) {
    ProductSum sum;
    Index from = index;
    for_each_index(filter, [&](Index tap) {
      tap[0] = index[1];
      from[1] = index[1] / (weight.shape[0] / attrs.groups) * weight.shape[1] + tap[1];
      bool inside = true;
      for (size_t k = 0; k < attrs.strides.size(); ++k) {
        from[k + 2] = index[k + 2] * attrs.strides[k] + tap[k + 2] * attrs.dilations[k] - attrs.before[k];
        inside &= from[k + 2] >= 0 && from[k + 2] < input.shape[k + 2];
      }
      sum.add(inside ? input[from] : Scalar{node.type.dtype}, weight[tap]);
    });
    return sum.result(node.type.dtype);
  });
}

/// The elements of all its results, one after another.
Value call(const Graph& graph, const Node& node, const Operands& operands) {
  std::vector<DenseBytes> arguments;
  for (size_t k = 0; k < operands.size(); ++k)
    store(*operands[k], arguments.emplace_back(graph[node.operands[k]].type.bytes()).data(), operands[k]->strides);
  const std::vector<DenseBytes> results = interpret_call(graph, node, std::move(arguments));
  Value all;
  for (size_t k = 0; k < results.size(); ++k) {
    const TensorType& type = node.as<CallAttrs>().results[k];
    const Value one = load(type, results[k].data(), row_major_strides(type.shape));
    all.elements.insert(all.elements.end(), one.elements.begin(), one.elements.end());
  }
  return all;
}

Value result(const Graph& graph, const Node& node, const Value& all) {
  const std::vector<TensorType>& types = graph[node.operands[0]].as<CallAttrs>().results;
  Dim start = 0;
  for (int k = 0; k < node.as<ResultAttrs>().position; ++k) start += types[k].size();
  Value one(node.type.shape);
  std::copy_n(all.elements.begin() + start, one.elements.size(), one.elements.begin());
  return one;
}

Value compute(const Graph& graph, const Node& node, const Operands& operands, std::span<void* const> inputs) {
  switch (node.op) {
    case Op::Input: return load(node.type, inputs[node.as<InputAttrs>().position], node.as<InputAttrs>().strides);
    case Op::Constant: return Value(node.type.shape, node.as<Scalar>());
    case Op::Iota:
      return generate(node.type.shape, [](const Index& at) { return Scalar::from_int(DType::I64, at[0]); });
    case Op::View: return view(node, *operands[0]);
    case Op::Reshape: return reshape(node, *operands[0]);
    case Op::Concat: return concat(node, operands);
    case Op::Update: return update(node, *operands[0], *operands[1]);
    case Op::Gather: return gather(node, operands);
    case Op::Scatter: return scatter(node, operands);
    case Op::Reduce: return reduce(node, *operands[0], graph[node.operands[0]].type.dtype);
    case Op::Scan: return scan(node, *operands[0]);
    case Op::Sort: return sort(node, *operands[0]);
    case Op::Chain:
    case Op::Contract: return contract(graph, node, *operands[0], *operands[1]);
    case Op::Attention: return contract(graph, node, softmax(node, *operands[0]), *operands[1]);
    case Op::LogSumExp: return log_sum_exp(node, graph[node.operands[0]], *operands[1]);
    case Op::Transient: return *operands[0];
    case Op::Convolve: return convolve(node, *operands[0], *operands[1]);
    case Op::Branch:
    case Op::Loop:
    case Op::Host: return call(graph, node, operands);
    case Op::Result: return result(graph, node, *operands[0]);
    default: return elementwise(node, operands);
  }
}

constexpr NodeId kUnread = -1;

/// For each node, the last node that the outputs need and that reads it; `graph.size()` for an output.
std::vector<NodeId> find_last_readers(const Graph& graph) {
  std::vector<NodeId> last_reader(graph.size(), kUnread);
  for (const Output& output : graph.outputs()) last_reader[output.node] = graph.size();
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (last_reader[id] == kUnread) continue;
    for (const NodeId operand : graph[id].operands) last_reader[operand] = std::max(last_reader[operand], id);
  }
  return last_reader;
}

}  // namespace

void interpret(const Graph& graph, std::span<void* const> inputs, std::span<void* const> outputs) {
  if (inputs.size() != graph.inputs().size() || outputs.size() != graph.outputs().size())
    throw ValueError("interpret", "the graph has {} inputs and {} outputs, not {} and {}.", graph.inputs().size(),
                     graph.outputs().size(), inputs.size(), outputs.size());

  const std::vector<NodeId> last_reader = find_last_readers(graph);
  std::vector<Value> values(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (last_reader[id] == kUnread) continue;
    Operands operands;
    for (const NodeId operand : graph[id].operands) operands.push_back(&values[operand]);
    values[id] = compute(graph, graph[id], operands, inputs);
    for (const NodeId operand : graph[id].operands)
      if (last_reader[operand] == id) values[operand] = Value();
  }

  // Nothing is stored until everything is computed, so every node saw the inputs' old contents.
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Output& output = graph.outputs()[k];
    store(values[output.node], output.overwrites ? inputs[*output.overwrites] : outputs[k], output.strides);
  }
}

}  // namespace thor
