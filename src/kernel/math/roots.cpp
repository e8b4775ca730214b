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
