#pragma once

#include "kernel/math/floats.h"

/// The elementary functions of float32 and float64, with C's special values. docs/numerics.md has their errors.
namespace thor::kernel::math {

// exponential.cpp
Expr exp(Expr x);
Expr exp(const Pair& x);
Expr exp2(Expr x);
Expr expm1(Expr x);
Expr sinh(Expr x);
Expr cosh(Expr x);
Expr tanh(Expr x);
Expr sigmoid(Expr x);
Expr erf(Expr x);

// logarithm.cpp
Expr log(Expr x);
Expr log2(Expr x);
Expr log10(Expr x);
Expr log1p(Expr x);
Expr asinh(Expr x);
Expr acosh(Expr x);
Expr atanh(Expr x);
Expr log_add_exp(Expr a, Expr b);

// power.cpp
Pair precise_log(Expr x);  ///< With some ten more bits than the dtype, where it is finite.
Expr pow(Expr x, Expr y);

// trigonometry.cpp
Expr sin(Expr x);
Expr cos(Expr x);
Expr tan(Expr x);
Expr asin(Expr x);
Expr acos(Expr x);
Expr atan(Expr x);
Expr atan2(Expr y, Expr x);

// roots.cpp
Expr close_sqrt(Expr x);  ///< Quicker than `sqrt` and within an ULP, unless `x` is infinite or in (0, 2^-90).
Expr rsqrt(Expr x);
Expr cbrt(Expr x);
Expr hypot(Expr a, Expr b);

// error_function.cpp
Expr erfc(Expr x);
Expr erfcx(Expr x);
Expr erfinv(Expr x);
Expr erfcinv(Expr x);

// gamma.cpp, with SciPy's special values
Expr gamma(Expr x);
Expr log_gamma(Expr x);
Expr digamma(Expr x);

}  // namespace thor::kernel::math
