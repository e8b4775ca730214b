#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/op.h"
#include "ir/scalar.h"
#include "ir/shape.h"

namespace thor {

using NodeId = int32_t;

class Graph;
class HostFunction;

/// How an argument reaches the kernels.
enum class Passing : uint8_t {
  Pointer,         ///< Device memory, aligned to its element.
  AlignedPointer,  ///< Device memory, aligned to 16 bytes.
  Value,           ///< A 0-d value in host memory, copied into the kernel's parameters.
};

struct InputAttrs {
  int position = 0;
  Strides strides;
  Passing passing = Passing::Pointer;
  bool operator==(const InputAttrs&) const = default;
};

/// One coordinate of a view's source: `offset + sum(steps[k] * result_coordinate[k])`.
struct AxisMap {
  Dim offset = 0;
  std::vector<Dim> steps;
  bool operator==(const AxisMap&) const = default;
};

struct ViewAttrs {
  std::vector<AxisMap> source_axes;
  bool operator==(const ViewAttrs&) const = default;
};

struct ConcatAttrs {
  int axis = 0;
  bool operator==(const ConcatAttrs&) const = default;
};

struct UpdateAttrs {
  std::vector<Dim> starts;
  std::vector<Dim> steps;  ///< Positive.
  bool operator==(const UpdateAttrs&) const = default;
};

struct GatherAttrs {
  static constexpr int kIndexed = -1;
  /// For each source axis, the result axis that runs along it, or `kIndexed` to read the next index operand.
  Axes result_axes;
  bool operator==(const GatherAttrs&) const = default;
};

struct ScatterAttrs {
  /// For each axis of the base, the axis of the values that runs along it, or `GatherAttrs::kIndexed`.
  Axes value_axes;
  /// `Sum`, `Prod`, `Max` or `Min`, with what is there already. Without one, a value replaces it.
  std::optional<Reduction> combine;
  bool operator==(const ScatterAttrs&) const = default;
};

struct ReduceAttrs {
  Reduction kind = Reduction::Sum;
  Axes axes;
  /// If positive, `axes[0]` is reduced in runs of this length, and stays in the result with one entry a run.
  /// Positions count from the start of their run.
  Dim chunk = 0;
  bool operator==(const ReduceAttrs&) const = default;
};

struct ScanAttrs {
  Reduction kind = Reduction::Sum;
  int axis = 0;
  bool operator==(const ScanAttrs&) const = default;
};

/// Equal elements keep their order. NaNs are greater than every number.
struct SortAttrs {
  int axis = 0;
  bool descending = false;
  bool positions = false;  ///< The result is the int64 position along `axis` that each element comes from.
  bool operator==(const SortAttrs&) const = default;
};

/// For each axis of an operand, the result axis that runs along it, or `~k` if it is the `k`th summed axis.
/// A matrix product is `{0, ~0}` and `{~0, 1}`.
struct ContractAttrs {
  Axes left_axes;
  Axes right_axes;
  bool operator==(const ContractAttrs&) const = default;
};

/// The vectors have one entry for each spatial axis.
struct ConvolveAttrs {
  Shape strides;
  Shape before;  ///< Zeros of padding.
  Shape after;
  Shape dilations;
  Dim groups = 1;
  bool operator==(const ConvolveAttrs&) const = default;
};

/// Of a `Branch`, `Loop` or `Host` node, whose own type means nothing.
struct CallAttrs {
  std::vector<std::shared_ptr<const Graph>> bodies;
  std::shared_ptr<const HostFunction> function;
  std::vector<TensorType> results;
  std::optional<Dim> trips;  ///< Of a loop that needs no condition; negative if they count down.
  bool operator==(const CallAttrs&) const = default;
};

struct ResultAttrs {
  int position = 0;
  bool operator==(const ResultAttrs&) const = default;
};

using Attrs =
    std::variant<std::monostate, InputAttrs, Scalar, ViewAttrs, ConcatAttrs, UpdateAttrs, GatherAttrs, ScatterAttrs,
                 ReduceAttrs, ScanAttrs, SortAttrs, ContractAttrs, ConvolveAttrs, CallAttrs, ResultAttrs>;

/// The front end's number for the source line that a node comes from. It is only shown, so it never makes nodes differ.
struct Origin {
  int32_t line = -1;
  explicit operator bool() const { return line >= 0; }
  bool operator==(const Origin& /*other*/) const { return true; }
};

struct Node {
  Op op = Op::Constant;
  TensorType type;
  std::vector<NodeId> operands;
  Attrs attrs;
  Origin origin;

  template <typename T>
  const T& as() const {
    return std::get<T>(attrs);
  }
  bool operator==(const Node&) const = default;
};

struct Output {
  NodeId node = 0;
  Strides strides;
  /// The position of the input that this overwrites; otherwise it fills a fresh buffer of `type.bytes()`.
  std::optional<int> overwrites;
};

/// A pure, explicitly typed program. Operands precede their readers, so ids are a topological order.
/// Nothing promotes or broadcasts implicitly: front ends insert the casts and views.
/// Each method checks its arguments and appends at least one node.
class Graph {
 public:
  /// The next argument. An input that is overwritten must not overlap itself or another input.
  NodeId input(TensorType type, Strides strides, Passing passing = Passing::Pointer);
  NodeId constant(Scalar value, Shape shape = {});
  NodeId iota(Dim length);  ///< int64 `0, 1, ..., length - 1`.

  NodeId elementwise(Op op, std::vector<NodeId> operands);
  NodeId cast(NodeId source, DType dtype);
  NodeId bitcast(NodeId source, DType dtype);  ///< Between numbers of one size.

  /// Any affine view: slices, flips, transposes, broadcasts, new and dropped axes, windows.
  NodeId view(NodeId source, Shape shape, std::vector<AxisMap> source_axes);
  NodeId broadcast(NodeId source, Shape shape);  ///< By NumPy's rule.
  NodeId reshape(NodeId source, Shape shape);    ///< In row-major order.
  NodeId concat(std::vector<NodeId> pieces, int axis);
  /// `base` with `values[i]` at `starts + steps * i`. The two have one rank; steps may be negative.
  NodeId update(NodeId base, NodeId values, std::vector<Dim> starts, std::vector<Dim> steps);
  /// `indices` are int64 and have the result's shape. Negative ones count from the end; one out of range raises
  /// `IndexError` when the program runs.
  NodeId gather(NodeId source, const std::vector<NodeId>& indices, Axes result_axes);
  /// The reverse of `gather`: `base`, with `values` put at `indices`, which have their shape. Values that meet in one
  /// element arrive in row-major order, though sums and products may be regrouped.
  NodeId scatter(NodeId base, NodeId values, const std::vector<NodeId>& indices, ScatterAttrs attrs);

  /// Drops `axes`. Sums and products take no bools or halves; `ArgMax` and `ArgMin` take one axis and give int64.
  NodeId reduce(NodeId source, Reduction kind, Axes axes, Dim chunk = 0);
  NodeId scan(NodeId source, Reduction kind, int axis);  ///< An inclusive `Sum`, `Prod`, `Max` or `Min`.
  NodeId sort(NodeId source, SortAttrs attrs);

  /// Sums of products, in `accumulator_of` the operands' dtype and then rounded to it. Both operands have every summed
  /// axis, and neither has an axis twice. There are no bools.
  NodeId contract(NodeId left, NodeId right, Axes left_axes, Axes right_axes);
  /// Contracts the softmax of `scores`, over the one summed axis, with `values`. The two may be different floats; the
  /// result has the dtype of `values`.
  NodeId attention(NodeId scores, NodeId values, Axes score_axes, Axes value_axes);
  /// Cross-correlates `[batch, channels, ...]` with `[filters, channels / groups, ...]`, summing as `contract` does.
  NodeId convolve(NodeId input, NodeId weight, ConvolveAttrs attrs);

  /// `strides` must be gapless and positive.
  void add_output(NodeId node, Strides strides);
  /// Stores `node` over an input of the same type. Every node still sees the input's old contents.
  void overwrite_input(int position, NodeId node);

  /// Appends a node that is already known to be well formed, such as one from another graph.
  NodeId append(Node node);
  void append(Output output) { outputs_.push_back(std::move(output)); }

  /// Nodes that are appended from now on get `origin`, unless they have their own.
  void set_origin(Origin origin) { origin_ = origin; }

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const TensorType& type_of(NodeId id) const;  ///< Unlike `[]`, it checks the id.
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const std::vector<NodeId>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  std::vector<Node> nodes_;
  std::vector<NodeId> inputs_;
  std::vector<Output> outputs_;
  Origin origin_;
};

}  // namespace thor
