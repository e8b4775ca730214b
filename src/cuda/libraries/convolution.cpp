#include "cuda/libraries/convolution.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "cuda/libraries/cudnn.h"
#include "cuda/routines/rows.h"
#include "fusion/lower.h"
#include "ir/contraction_shapes.h"
#include "nest/transforms.h"

namespace thor::cuda {
namespace {

constexpr Dim kMostElements = std::numeric_limits<int32_t>::max();
constexpr Dim kLeastWorkspace = 4 << 20;
constexpr BufferId kWorkspace = std::numeric_limits<BufferId>::max();

Strides dense_with(const Shape& shape, bool channels_last) {
  Axes order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (channels_last) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return dense_strides(shape, order);
}

bool needs_copy(const StoredArray& array, bool channels_last) {
  const Strides wanted = dense_with(array.type.shape, channels_last);
  for (size_t axis = 0; axis < wanted.size(); ++axis)
    if (array.type.shape[axis] > 1 && array.strides[axis] != wanted[axis]) return true;
  return !array.aligned;
}

/// Appends a generated copy between a buffer and the workspace at `place`.
void add_copy(Schedule& schedule, const Backend& backend, const TensorType& type, const Placement& from,
              const Placement& to, Argument place) {
  const kernel::Nest nest = kernel::merge_loops(lower_copy(type, from, to));
  for (Stage& stage : backend.schedule({&nest, 1}, {}).stages) {
    for (Argument& argument : stage.arguments)
      if (argument.kind == Argument::Kind::Buffer && argument.value == kWorkspace) argument = place;
    schedule.stages.push_back(std::move(stage));
  }
}

/// cuDNN has no convolution along one axis, so that gains a first axis of extent one.
DenseConvolution::Array as_dense(Shape shape, bool channels_last) {
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return {shape, dense_with(shape, channels_last)};
}

ConvolveAttrs with_two_axes(const ConvolveAttrs& attrs) {
  if (attrs.strides.size() > 1) return attrs;
  return {{1, attrs.strides[0]}, {0, attrs.before[0]}, {0, attrs.after[0]}, {1, attrs.dilations[0]}, attrs.groups};
}

}  // namespace

bool suits_cudnn(int sm, const ConvolveAttrs& attrs, const TensorType& input, const TensorType& weight) {
  const DType dtype = input.dtype;
  const bool has_dtype =
      dtype == DType::F32 || dtype == DType::F64 || dtype == DType::F16 || (dtype == DType::BF16 && sm >= 80);
  const Dim largest =
      std::max({input.size(), weight.size(), TensorType{dtype, convolved_shape(attrs, input, weight)}.size()});
  return has_dtype && input.rank() >= 3 && input.rank() <= 5 && attrs.before == attrs.after &&
         largest <= kMostElements && has_cudnn();
}

Schedule schedule_with_cudnn(const Backend& backend, const ConvolveAttrs& attrs, const StoredArray& input,
                             const StoredArray& weight, const StoredArray& result, const CompileOptions& options) {
  const std::array arrays = {&input, &weight, &result};
  const auto copied_bytes = [&](bool channels_last) {
    Dim bytes = 0;
    for (const StoredArray* array : arrays) bytes += needs_copy(*array, channels_last) ? array->type.bytes() : 0;
    return bytes;
  };
  // Few engines take doubles with channels last.
  const bool channels_last = input.type.dtype != DType::F64 && copied_bytes(true) < copied_bytes(false);

  Schedule schedule = {.method = "cuDNN"};
  std::vector<Argument> arguments;
  for (const StoredArray* array : arrays) {
    arguments.push_back(needs_copy(*array, channels_last) ? reserve(schedule, array->type.bytes())
                                                          : Argument{Argument::Kind::Buffer, array->buffer});
  }
  const auto copy = [&](int k) {
    if (arguments[k].kind != Argument::Kind::Workspace) return;
    const StoredArray& array = *arrays[k];
    Placement from = {array.buffer, array.strides, array.aligned};
    Placement to = {kWorkspace, dense_with(array.type.shape, channels_last), true};
    if (&array == &result) std::swap(from, to);
    add_copy(schedule, backend, array.type, from, to, arguments[k]);
  };

  // Enough for an engine to turn all three to the order that its tensor cores want.
  const Dim allowance = kLeastWorkspace + input.type.bytes() + weight.type.bytes() + result.type.bytes();
  arguments.push_back(reserve(schedule, allowance));
  copy(0);
  copy(1);
  schedule.stages.push_back(cudnn_stage({.dtype = input.type.dtype,
                                         .attrs = with_two_axes(attrs),
                                         .input = as_dense(input.type.shape, channels_last),
                                         .weight = as_dense(weight.type.shape, channels_last),
                                         .result = as_dense(result.type.shape, channels_last),
                                         .workspace_bytes = allowance,
                                         .fast_math = options.fast_math},
                                        arguments));
  copy(2);
  return schedule;
}

}  // namespace thor::cuda
