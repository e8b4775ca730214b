#pragma once

#include "kernel/math/expr.h"

/// Exact steps on float32 and float64, from which the elementary functions are made.
namespace thor::kernel::math {

inline int fraction_bits(Expr x) { return x.single() ? 23 : 52; }
inline int exponent_bias(Expr x) { return x.single() ? 127 : 1023; }

/// A number rounded by adding a large constant, which pushes its fraction off the end.
struct Rounded {
  Expr value;
  Expr shifted;  ///< Its low bits count the steps.
};

/// `x * factor` to the nearest multiple of `1 / steps`, which is a power of two.
Rounded round_product(Expr x, double factor);
/// Likewise for `scale`. With AVX-512 it rounds to a multiple of `1 / steps`.
Rounded round_exponent(Expr x, double factor, int steps);

/// `2^(n + offset)`, which must be a normal number.
Expr power_of_two(const Rounded& n, int offset = 0);
/// `x * 2^n` for a whole `n` of up to twice the largest exponent. AVX-512 takes the floor of any `n`.
Expr scale(Expr x, Expr n);
Expr scale(Expr x, const Rounded& n);  ///< For an `n` from `round_exponent`.

/// `mantissa * 2^exponent`, with the mantissa in [0.75, 1.5). Where the logarithm is not finite, the exponent is it.
struct Decomposed {
  Expr mantissa;
  Expr exponent;
};
Decomposed decompose(Expr x);

/// An unevaluated sum, for twice the precision.
struct Pair {
  Expr high;
  Expr low;
};
Pair exact_sum(Expr a, Expr b);
Pair exact_ordered_sum(Expr larger, Expr smaller);
Pair exact_product(Expr a, Expr b);

}  // namespace thor::kernel::math
