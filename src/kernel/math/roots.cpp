#include "kernel/math/coefficients.h"
#include "kernel/math/elementary.h"

namespace thor::kernel::math {
namespace {

/// Given `miss = 1 - x y^2` for a 14-bit `y`, the `c` for which `1 / sqrt(x) = y (1 + c)`: a binomial series.
Expr root_correction(Expr miss) {
  return miss * (miss.single() ? miss.literal(0.5) : mul_add(mul_add(miss, 0.3125, 0.375), miss, 0.5));
}

}  // namespace

Expr close_sqrt(Expr x) {
  if (!x.features().avx512) return sqrt(x);
  const Expr inverse = native(Native::ReciprocalRoot, {x + 0x1p-120});  // Finite at zero.
  const Expr rough = x * inverse;
  return mul_add(rough, root_correction(mul_add(-rough, inverse, 1)), rough);
}

Expr rsqrt(Expr x) {
  if (!x.features().avx512) return 1 / sqrt(x);
  const Expr rough = native(Native::ReciprocalRoot, {x});
  const Expr miss = mul_add(-(x * rough), rough, 1);
  const Expr refined = mul_add(rough, root_correction(miss), rough);
  return select(is_nan(miss), rough, refined);
}

/// One step of Newton's method, whose residual is exact, so that perfect cubes give whole numbers.
Expr cbrt(Expr x) {
  constexpr double kRootOfTwo = 1.2599210498948732;
  const auto [mantissa, exponent] = decompose(abs(x));
  const Expr third = round_product(exponent, 1.0 / 3).value;
  const Expr rest = mul_add(third, -3, exponent);
  const auto to_the_rest = [&](double base) {
    return select(rest > 0, base, select(rest < 0, 1 / base, x.literal(1)));
  };
  const Expr reduced = mantissa * to_the_rest(2);
  const Expr rough = to_the_rest(kRootOfTwo);
  const Expr root = polynomial(mantissa - 1, kCbrt) * rough;
  const Pair square = exact_product(root, root);
  const Pair cube = exact_product(square.high, root);
  const Expr miss = mul_add(square.low, root, (cube.high - reduced) + cube.low);
  const Expr magnitude = scale(root - miss / (3 * square.high), third);
  return select(abs(exponent) < kInfinity, flip_sign(magnitude, sign_bit(x)), x);
}

Expr hypot(Expr a, Expr b) {
  const Expr x = abs(a);
  const Expr y = abs(b);
  const Expr larger = max(x, y);
  const double limit = a.single() ? 0x1p50 : 0x1p450;
  const double step = a.single() ? 0x1p90 : 0x1p600;
  const auto factor = [&](double if_large) {
    const Expr unless_large = select(larger < 1 / limit, a.literal(1 / if_large), 1);
    return select(larger > limit, if_large, unless_large);
  };
  const Expr inward = factor(1 / step);
  const Expr u = x * inward;
  const Expr v = y * inward;
  const Expr root = sqrt(mul_add(u, u, v * v));
  const Expr length = root * factor(step);
  const Expr infinite = x == kInfinity;
  return select(infinite | (y == kInfinity), kInfinity, length);
}

}  // namespace thor::kernel::math
