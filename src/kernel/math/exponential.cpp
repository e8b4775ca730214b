#include <cmath>
#include <numbers>

#include "kernel/math/coefficients.h"
#include "kernel/math/elementary.h"

namespace thor::kernel::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// With AVX-512 a table gives fractional powers of two, which leaves a far shorter polynomial.
int steps(Expr x) { return x.features().avx512 ? static_cast<int>(kPowersOfTwo.like(x).size()) : 1; }

Expr subtract_ln2_times(Expr x, Expr n) {
  for (const double part : kLn2.like(x)) x = mul_add(n, -part, x);
  return x;
}

/// The exponents beyond which a power of two rounds to zero or infinity.
double underflow(Expr x) { return -exponent_bias(x) - fraction_bits(x); }
double overflow(Expr x) { return exponent_bias(x) + 1.25; }

/// AVX-512 needs no limit: the polynomial is positive everywhere, and `Scale` by infinity gives infinity even for NaN.
/// Elsewhere, what vanishes moves to where `scale` multiplies by zero, since a product that underflows would be slow.
Expr limited(Expr x, double unit) {
  if (x.features().avx512) return x;
  return select(x < underflow(x) * unit, -2 * exponent_bias(x) * unit, min(overflow(x) * unit, x));
}

/// `x * 2^n`. Lanes that vanish are zeroed without a multiplication that underflows, which would be slow.
Expr scale_unless(Expr vanishes, Expr x, Expr n) {
  if (x.features().avx512) return select(vanishes, 0, scale(x, n));
  const Expr kept = select(vanishes, 0, x);
  return scale(kept, max(underflow(x), n));
}

/// `2^n exp(r)`.
Expr reconstruct(const Rounded& n, Expr r, Expr vanishes) {
  if (!r.features().avx512) return scale(mul_add(polynomial(r, kExp), r, 1), n);
  const Expr step = lookup(n.shifted, kPowersOfTwo.like(r));
  const Expr slope = polynomial(r, kExpStep);
  return scale_unless(vanishes, mul_add(step * r, slope, step), n.value);
}

/// `expm1(x) / 2^shift`, where the power of two nearest `exp(x) / 2^shift` is a normal number.
Expr scaled_expm1(Expr x, int shift) {
  const Rounded n = round_product(x, log2e);
  const Expr r = subtract_ln2_times(x, n.value);
  const Expr tail = polynomial(r, kExpm1);
  const Expr small = mul_add(r * r, tail, r);
  const Expr power = power_of_two(n, -shift);
  return mul_add(power, small, power - std::ldexp(1, -shift));
}

/// A quarter of `expm1(x)` is still finite where `sinh` and `cosh` overflow.
Expr quarter_expm1(Expr x) { return scaled_expm1(min((overflow(x) + 1) * ln2, x), 2); }

/// Beyond this, `exp(-x)` is lost beside 1.
double saturation(Expr x) { return (fraction_bits(x) + 4) * ln2; }

/// For functions that are `x` to the last bit near zero, where scaling would lose a subnormal's digits.
Expr unless_tiny(Expr x, Expr value) { return select(abs(x) < 0x1p-60, x, value); }

}  // namespace

Expr exp(Expr x) {
  if (x.features().gpu) return library(Op::Exp, {x});
  const Expr bounded = limited(x, ln2);
  const Rounded n = round_exponent(bounded, log2e, steps(x));
  return reconstruct(n, subtract_ln2_times(bounded, n.value), x < underflow(x) * ln2);
}

/// Only the last addition makes a sizeable error, so a result that the dtype can hold, such as `10 ** 3`, is exact.
Expr exp(const Pair& x) {
  const Expr low = select(abs(x.high) < 1000, x.low, 0);  // It may be NaN where it cannot matter.
  const Expr high = min(overflow(low) * ln2, x.high);
  const Expr n = round_product(high, log2e).value;
  const Expr r_high = mul_add(n, -kLn2.like(n)[0], high);
  const Expr r_low = mul_add(n, -kLn2.like(n)[1], low);
  const Expr r = r_high + r_low;
  const Pair linear = exact_ordered_sum(r.literal(1), r_high);
  const Expr tail = polynomial(r, kExpm1);
  const Expr near_one = linear.high + mul_add(r * r, tail, linear.low + r_low);
  return scale_unless(high < underflow(n) * ln2, near_one, n);
}

Expr exp2(Expr x) {
  const Expr bounded = limited(x, 1);
  const Rounded n = round_exponent(bounded, 1, steps(x));
  return reconstruct(n, (bounded - n.value) * ln2, x < underflow(x));
}

Expr expm1(Expr x) { return unless_tiny(x, 4 * quarter_expm1(max(-saturation(x), x))); }

Expr sinh(Expr x) {
  const Expr quarter = quarter_expm1(abs(x));
  return unless_tiny(x, flip_sign(mul_add(quarter / (quarter + 0.25), 0.5, quarter * 2), sign_bit(x)));
}

Expr cosh(Expr x) {
  const Expr half_exp = mul_add(quarter_expm1(abs(x)), 2, 0.5);
  return max(1, half_exp + 0.25 / half_exp);
}

Expr tanh(Expr x) {
  if (x.features().avx512 && x.single()) return odd_piecewise(x, kTanhPieces);
  const Expr grown = scaled_expm1(min(saturation(x), 2 * abs(x)), 0);
  return flip_sign(grown / (grown + 2), sign_bit(x));
}

Expr sigmoid(Expr x) {
  const Expr small = exp(-abs(x));
  const Expr numerator = select(x < 0, small, 1);
  // As a correction to the numerator, the quotient's rounding errors shrink with `small`.
  return mul_add(-numerator, small / (1 + small), numerator);
}

Expr erf(Expr x) {
  if (x.features().avx512 && x.single()) return odd_piecewise(x, kErfPieces);
  const Expr negated = -min(x.single() ? 4 : 6, abs(x));
  return copy_sign(scaled_expm1(mul_add(negated, polynomial(-negated, kErf), negated), 0), x);
}

}  // namespace thor::kernel::math
