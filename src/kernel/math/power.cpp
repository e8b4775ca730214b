#include <cmath>
#include <numbers>

#include "kernel/math/coefficients.h"
#include "kernel/math/elementary.h"
#include "kernel/math/integer.h"

namespace thor::kernel::math {
namespace {

using std::numbers::ln2;

/// The logarithm of a float32, as a float64.
Expr wide_log(Expr x) {
  const auto [mantissa, exponent] = decompose(x);
  const Expr f = (mantissa - 1).to(DType::F64);
  const Expr near_one = f * mul_add(f, polynomial(f, kLogForPow), 1);
  return mul_add(exponent.to(DType::F64), ln2, near_one);
}

Pair as_float32_pair(Expr wide) {
  const Expr high = wide.to(DType::F32);
  return {high, (wide - high.to(DType::F64)).to(DType::F32)};
}

/// `2 atanh((m - 1) / (m + 1))`, with its first two terms in pairs.
Pair precise_log_near_one(Expr mantissa) {
  const Expr f = mantissa - 1;
  const Pair divisor = exact_ordered_sum(f.literal(2), f);
  const Expr inverse = 1 / divisor.high;
  const Expr s = f * inverse;
  const Pair back = exact_product(s, divisor.high);
  const Expr s_low = mul_add(divisor.low, -s, (f - back.high) - back.low) * inverse;

  const Pair square = exact_product(s, s);
  const Pair cube = exact_product(square.high, s);
  constexpr double kThird = 1.0 / 3;
  constexpr double kThirdLow = 0x1p-54 / 3;
  const Pair third = exact_product(cube.high, f.literal(kThird));
  const Pair sum = exact_ordered_sum(s, third.high);

  const Expr z = square.high;
  Expr low = mul_add(mul_add(square.low, s, cube.low), kThird, third.low);
  low = mul_add(s_low, mul_add(z, z, z) + 1, low);  // The slope of atanh is 1 + z + z^2 + ...
  low = mul_add(cube.high, mul_add(z, polynomial(z, kAtanhTail), kThirdLow), low + sum.low);
  return {2 * sum.high, 2 * low};
}

/// `pow` multiplies the logarithm's error by up to the largest exponent, so it needs some ten more bits.
Pair log_times(Expr x, Expr y) {
  if (x.single()) {
    const Expr logarithm = wide_log(x);
    return as_float32_pair(logarithm * y.to(DType::F64));
  }
  const Pair logarithm = precise_log(x);
  const Pair product = exact_product(logarithm.high, y);
  return {product.high, mul_add(logarithm.low, y, product.low)};
}

Expr general_power(Expr x, Expr y) {
  if (x.features().gpu) return library(Op::Pow, {x, y});
  const Expr a = abs(x);
  const Expr magnitude = select((a == 1) & ~is_nan(y), 1, exp(log_times(a, y)));
  const Expr whole = trunc(y) == y;
  const Expr odd = whole & (trunc(y * 0.5) != y * 0.5);
  const Expr result = select(odd, flip_sign(magnitude, sign_bit(x)), magnitude);
  const Expr complex = (x < 0) & (a < kInfinity) & ~whole;
  return select((x == 1) | (y == 0), 1, select(complex, kNaN, result));
}

/// A few multiplications and roots, for the exponents where they stay within the bound.
std::optional<Expr> literal_power(Expr x, double y) {
  if (y == 0) return x.literal(1);
  if (y == 0.5) return sqrt(x);  // As in NumPy, though C's `pow` differs at -0 and -infinity.
  if (y == -1 || y == -2) return unrolled_power(1 / x, static_cast<uint64_t>(-y));
  if (y == 1 || y == 2 || y == 3 || y == 4) return unrolled_power(x, static_cast<uint64_t>(y));
  if (y == -0.5 || std::abs(y) == 1.5) {
    const Expr base = select(x == -kInfinity, kInfinity, x + 0);  // Neither that nor -0 counts as negative.
    return y == 1.5 ? base * sqrt(base) : y == -0.5 ? rsqrt(base) : rsqrt(base) / base;
  }
  if (x.single() && !x.features().gpu && y == std::trunc(y) && std::abs(y) <= 64) {
    const Expr wide = unrolled_power(x.to(DType::F64), static_cast<uint64_t>(std::abs(y)));
    return (y < 0 ? 1 / wide : wide).to(DType::F32);
  }
  return std::nullopt;
}

}  // namespace

Pair precise_log(Expr x) {
  if (x.single()) return as_float32_pair(wide_log(x));
  const auto [mantissa, exponent] = decompose(x);
  const Pair near_one = precise_log_near_one(mantissa);
  const Pair sum = exact_ordered_sum(exponent * kLn2.float64[0], near_one.high);
  const Pair logarithm = exact_ordered_sum(sum.high, mul_add(exponent, kLn2.float64[1], sum.low + near_one.low));
  return {select(abs(exponent) < kInfinity, logarithm.high, exponent), logarithm.low};
}

Expr pow(Expr x, Expr y) {
  const std::optional<Scalar> known = y.constant();
  const std::optional<Expr> shortcut = known ? literal_power(x, known->to_double()) : std::nullopt;
  return shortcut ? *shortcut : general_power(x, y);
}

}  // namespace thor::kernel::math
