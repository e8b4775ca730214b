#include "cuda/contraction/fused_part.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "../../../kernels/common/tiles.h"
#include "cuda/emitter.h"
#include "cuda/features.h"
#include "cuda/schedule/accesses.h"
#include "kernel/elementwise.h"
#include "support/error.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// The first slots are the method's parameters, and the rest are the struct's members.
constexpr std::string_view kMethodParameters = "i32 p0, i32 p1, i32 p2, bool p3, void* p4";
constexpr int kRegistersSlot = 4;
constexpr int kFirstMember = 5;

}  // namespace

FusedPartCode::FusedPartCode(const CompileOptions& options) : code(cuda::features(options)) {}

FusedPart::FusedPart(const Nest& nest, const CompileOptions& options, const Space& space, int lane_axis, int lanes)
    : FusedPartCode(options),
      Evaluator(code, slots, nest, has_narrow_indices(nest) ? DType::I32 : DType::I64),
      lanes_(lanes) {
  const auto parameter = [&](DType dtype) { return parameters.scalar({dtype, 0}); };
  const std::array coordinates = {parameter(DType::I32), parameter(DType::I32), parameter(DType::I32)};
  inside_ = parameter(DType::Bool);
  parameter(DType::U64);  // The slot of the pointer.
  for (int k = 0; k < std::ssize(space); ++k) bind_axis(space[k], coordinates[k], k == lane_axis ? lanes : 1);
}

void FusedPart::bind_axis(const Axis& axis, Value coordinate, int lanes) {
  for (size_t k = axis.size(); k-- > 0;) {
    Value counter = coordinate;
    if (k > 0) {
      const Dim extent = exprs.extent(axis[k]);
      coordinate = Divisor(parameters, extent, DType::I32).divide(builder, coordinate);
      counter = builder.sub(counter, builder.mul(coordinate, parameters.integer(extent, DType::I32)));
    }
    bind({.loop = axis[k],
          .first = builder.convert(counter, index_dtype),
          .lanes = k + 1 == axis.size() ? lanes : 1,
          .active = inside_});
  }
}

Value FusedPart::is_kept_by(const std::vector<Mask>& masks) {
  Value is_kept = inside_;
  for (const Mask& mask : masks) {
    const Value condition = value(mask.condition);
    is_kept = builder.both(is_kept, mask.keeps ? condition : builder.apply(Opcode::Not, {condition}));
  }
  return is_kept;
}

Value FusedPart::cast(Value value, DType dtype) { return elementwise(builder, Op::Cast, dtype, std::vector{value}); }

void FusedPart::receive(ExprId id, DType dtype, int position) {
  const Value registers = builder.buffer(kRegistersSlot, dtype, kWritable);
  define(id, cast(builder.load(registers, builder.integer(position, DType::I32), lanes_), exprs[id].dtype));
}

void FusedPart::reply(Value value, int lanes) {
  const Value registers = builder.buffer(kRegistersSlot, builder.type(value).dtype, kWritable);
  builder.store(registers, builder.integer(0, DType::I32), builder.splat(value, lanes));
}

Part FusedPart::finish(std::string_view name, std::string_view method, std::string_view traits) {
  parameters.integer(0);  // An empty struct would still take room among the arguments.
  const ScheduledKernel scheduled = parameters.finish(std::string(method), {});
  std::string members;
  for (int slot = kFirstMember; slot < std::ssize(scheduled.arguments); ++slot) {
    const Argument::Kind kind = scheduled.arguments[slot].kind;
    const bool is_pointer = kind == Argument::Kind::Buffer || kind == Argument::Kind::Status;
    members += format("  {} p{};\n", is_pointer ? "char*" : "u64", slot);
  }
  return {.type = format("fused::{}", name),
          .arguments = {scheduled.arguments.begin() + kFirstMember, scheduled.arguments.end()},
          .definition = format("\nstruct {} {\n{}{}\n  __device__ __forceinline__ void {}({}) const {\n{}  }\n};\n",
                               name, traits, members, method, kMethodParameters, emit_method_body(scheduled.kernel))};
}

void FusedPart::run_reduction(ExprId /*reduction*/) {
  throw InternalError("a part of a contraction holds a reduction");
}
Value FusedPart::step_scan(ExprId /*scan*/) { throw InternalError("a part of a contraction holds a scan"); }

Value FusedPart::divide(ExprId quotient, Value dividend) {
  const auto known = divisors_.try_emplace(quotient, parameters, exprs[quotient].number, index_dtype).first;
  return known->second.divide(builder, dividend);
}

int FusedPart::alignment(const Memory& memory, DType dtype, const Index& index) const {
  const Binding* vector = vector_binding();
  if (vector == nullptr || !memory.aligned) return 0;
  return std::min(aligned_run(exprs, index, vector->loop, vector->lanes) * size_of(dtype), kChunkBytes);
}

}  // namespace thor::cuda
