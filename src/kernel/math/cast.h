#pragma once

#include "kernel/math/expr.h"

namespace thor::kernel::math {

/// NumPy's `astype`. A float outside an integer's range gives some value.
Expr cast(Expr x, DType dtype);

}  // namespace thor::kernel::math
