#include "kernel/math/floats.h"

#include <cmath>

namespace thor::kernel::math {
namespace {

/// The last place of this number is worth 1, whether something small is added or subtracted.
double shifter(Expr x) { return std::ldexp(1.5, fraction_bits(x)); }

Expr leading_half(Expr x) { return (x.bits() & (~uint64_t{0} << (fraction_bits(x) / 2 + 1))).as(x.dtype()); }

Rounded round_by_adding(Expr x, double factor, double shift) {
  const Expr shifted = factor == 1 ? x + shift : mul_add(x, factor, shift);
  return {shifted - shift, shifted};
}

/// Leaves twice the bias in the low bits: one for each of two factors, which between them reach every float.
double exponent_shifter(Expr x) { return shifter(x) + 2 * exponent_bias(x); }

}  // namespace

Rounded round_product(Expr x, double factor) { return round_by_adding(x, factor, shifter(x)); }

Rounded round_exponent(Expr x, double factor, int steps) {
  return round_by_adding(x, factor, x.features().avx512 ? shifter(x) / steps : exponent_shifter(x));
}

Expr power_of_two(const Rounded& n, int offset) {
  const Expr x = n.shifted;
  return ((x.bits() + (exponent_bias(x) + offset)) << fraction_bits(x)).as(x.dtype());
}

Expr scale(Expr x, Expr n) { return scale(x, Rounded{n, n + exponent_shifter(x)}); }

Expr scale(Expr x, const Rounded& n) {
  if (x.features().avx512) return native(Native::Scale, {x, n.value});
  const Expr twice_biased = n.shifted.bits();
  const Expr first = (twice_biased >> 1) << fraction_bits(x);
  const Expr second = (twice_biased << fraction_bits(x)) - first;
  return x * first.as(x.dtype()) * second.as(x.dtype());
}

Decomposed decompose(Expr x) {
  if (x.features().avx512) {
    const Expr mantissa = native(Native::Mantissa, {x});
    const Expr exponent = native(Native::Exponent, {x});
    return {mantissa, exponent - native(Native::Exponent, {mantissa})};
  }
  const int fraction = fraction_bits(x);
  const Expr subnormal = x < std::ldexp(1, 1 - exponent_bias(x));
  const Expr normal = select(subnormal, x * std::ldexp(1, fraction), x);
  // From 1.5 upwards, the addition carries into the exponent.
  const Expr carried = normal.bits() + (uint64_t{1} << (fraction - 1));
  const Expr mantissa = (carried & ((uint64_t{1} << fraction) - 1)) + x.literal(0.75).bits();
  const Expr shifted = ((carried >> fraction) | x.literal(shifter(x)).bits()).as(x.dtype());
  const Expr offset = x.literal(shifter(x) + exponent_bias(x));
  const Expr exponent = shifted - select(subnormal, offset + fraction, offset);
  const Expr not_positive = select(x == 0, x.literal(-kInfinity), kNaN);
  return {mantissa.as(x.dtype()), select(x > 0, select(x < kInfinity, exponent, x), not_positive)};
}

Pair exact_sum(Expr a, Expr b) {
  const Expr sum = a + b;
  const Expr b_part = sum - a;
  const Expr a_lost = a - (sum - b_part);
  return {sum, a_lost + (b - b_part)};
}

Pair exact_ordered_sum(Expr larger, Expr smaller) {
  const Expr sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

Pair exact_product(Expr a, Expr b) {
  const Expr product = a * b;
  if (a.features().fma) return {product, mul_add(a, b, -product)};
  // Products of halves are exact, but for the last place of the smallest.
  const Expr a_high = leading_half(a);
  const Expr b_high = leading_half(b);
  const Expr a_low = a - a_high;
  const Expr b_low = b - b_high;
  return {product, mul_add(a_low, b_low, mul_add(a_low, b_high, mul_add(a_high, b_low, a_high * b_high - product)))};
}

}  // namespace thor::kernel::math
