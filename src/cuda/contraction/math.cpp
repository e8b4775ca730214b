#include "cuda/contraction/math.h"

#include <algorithm>

#include "nest/contraction.h"
#include "support/format.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// The first with `cp.async` and these shapes of `mma`.
constexpr int kAmpere = 80;

}  // namespace

std::string Math::type() const { return format("{}<{}>", tensor_cores ? "TensorCores" : "Fma", element); }

std::string Math::method() const {
  if (!tensor_cores) return "FMA";
  return element == DType::F32 ? "tensor cores, TF32" : "tensor cores";
}

Math math_for(DType dtype, int sm, const CompileOptions& options) {
  const DType element = is_float(dtype) ? dtype : size_of(dtype) == 8 ? DType::U64 : DType::U32;
  return {element, element == DType::F32 && options.fast_math && sm >= kAmpere, sm >= kAmpere};
}

Math in_halves(Math math, int sm, const Expressions& exprs, const std::vector<ExprId>& operands) {
  if (sm < kAmpere || math.element != DType::F32) return math;
  for (const DType half : {DType::F16, DType::BF16}) {
    const auto fits = [&](ExprId operand) {
      const DType stored = exprs[without_widening(exprs, operand)].dtype;
      return stored == half || size_of(stored) == 1;  // Either half holds every float8.
    };
    if (std::ranges::all_of(operands, fits)) return {half, true, true};
  }
  return math;
}

}  // namespace thor::cuda
