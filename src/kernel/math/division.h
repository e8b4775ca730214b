#pragma once

#include "kernel/math/expr.h"

/// Division of float32 and float64, with NumPy's bits.
namespace thor::kernel::math {

Expr divide(Expr a, Expr b);
Expr fmod(Expr a, Expr b);
Expr remainder(Expr a, Expr b);  ///< With the sign of `b`, as Python's `%`.
Expr floor_divide(Expr a, Expr b);

}  // namespace thor::kernel::math
