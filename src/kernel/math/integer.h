#pragma once

#include "kernel/math/expr.h"

/// The integer operations that NumPy defines for inputs on which the machine's would trap or differ.
namespace thor::kernel::math {

/// Division by zero gives zero for both parts.
struct Division {
  Expr quotient;
  Expr remainder;
};

Division divide_truncating(Expr a, Expr b);
Division divide_flooring(Expr a, Expr b);

/// A count that is negative or too large shifts every bit out.
Expr shift_left(Expr x, Expr count);
Expr shift_right(Expr x, Expr count);

/// `base` to a positive power, by repeated squaring. Also takes floats.
Expr unrolled_power(Expr base, uint64_t exponent);
/// A negative exponent gives the true power, truncated.
Expr integer_power(Expr base, Expr exponent);

/// See `ir/threefry.h`.
Expr threefry(Expr key, Expr counter);

}  // namespace thor::kernel::math
