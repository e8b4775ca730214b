#pragma once

#include <string>
#include <vector>

#include "../../../kernels/common/tiles.h"
#include "nest/expressions.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// How a template multiplies.
struct Math {
  DType element = DType::F32;  ///< Of the tiles in shared memory.
  bool tensor_cores = false;
  bool copies_async = false;

  DType sum() const { return is_half(element) ? DType::F32 : element; }
  Arithmetic arithmetic() const { return {tensor_cores, size_of(element)}; }
  std::string type() const;    ///< The template's parameter.
  std::string method() const;  ///< For the plan.
};

/// The arithmetic for sums of `dtype` on compute capability `sm`.
Math math_for(DType dtype, int sm, const CompileOptions& options);

/// `math` on tensor cores, if all of `operands` are exactly float16 or all are exactly bfloat16. Their products are
/// exact in float32, so nothing is lost.
Math in_halves(Math math, int sm, const kernel::Expressions& exprs, const std::vector<kernel::ExprId>& operands);

}  // namespace thor::cuda
