#include <numbers>

#include "kernel/math/coefficients.h"
#include "kernel/math/elementary.h"

namespace thor::kernel::math {
namespace {

using std::numbers::inv_pi;
using std::numbers::pi;

/// `x - n * unit * pi`, to the last bits even where that nearly cancels.
Expr subtract_pi_times(Expr x, Expr n, double unit = 1) {
  const bool fused = x.features().fma;
  if (!fused && x.single()) {
    const Expr wide = x.to(DType::F64);
    return subtract_pi_times(wide, n.to(DType::F64), unit).to(DType::F32);
  }
  for (const double part : (fused ? kPi : kPiUnfused).like(x)) x = mul_add(n, -part * unit, x);
  return x;
}

/// Huge angles need hundreds of bits of pi, and are left to the C library.
Expr unless_huge(Op op, Expr x, Expr value) {
  const bool fused = x.features().fma;
  const double limit = x.single() ? (fused ? 0x1p19 : 0x1p18) : (fused ? 0x1p40 : 0x1p22);
  return patch(value, abs(x) > limit, op, {x});
}

Expr sign_if_odd(const Rounded& n) { return n.shifted.bits() << (n.shifted.width() - 1); }

/// For `r` in [-pi/2, pi/2]. Rounding must not take it past 1, since it may well go on to `asin` or `sqrt(1 - s^2)`.
Expr reduced_sin(Expr r) {
  const Expr z = r * r;
  const Expr shortfall = mul_add(z, polynomial(z, kSin), 0);  // Never -0, so that a zero `r` keeps its sign.
  return max(-1, min(1, mul_add(r, shortfall, r)));
}

/// `asin(|x|)` up to a half; past that, `acos(|x|) / 2`.
Expr reduced_asin(Expr x, Expr past_half) {
  const Expr folded = mul_add(abs(x), -0.5, 0.5);
  const Expr z = select(past_half, folded, x * x);
  return odd_polynomial(select(past_half, close_sqrt(folded), abs(x)), z, kAsin);
}

/// The angle in [0, pi/2] whose tangent is `ratio`, or if `steep`, its inverse.
Expr reduced_atan(Expr ratio, Expr steep) {
  const Expr angle = odd_polynomial(ratio, ratio * ratio, kAtan);
  return select(steep, pi / 2 - angle, angle);
}

}  // namespace

Expr sin(Expr x) {
  const Rounded n = round_product(x, inv_pi);
  const Expr r = subtract_pi_times(x, n.value);
  return unless_huge(Op::Sin, x, reduced_sin(flip_sign(r, sign_if_odd(n))));
}

Expr cos(Expr x) {
  const Rounded n = round_product(mul_add(x, inv_pi, 0.5), 1);
  const Expr r = subtract_pi_times(x, n.value - 0.5);
  return unless_huge(Op::Cos, x, reduced_sin(flip_sign(r, sign_if_odd(n))));
}

Expr tan(Expr x) {
  const Rounded n = round_product(x, 2 * inv_pi);
  const Expr r = subtract_pi_times(x, n.value, 0.5);
  const Expr tangent = copy_sign(odd_polynomial(r, r * r, kTan), r);
  const Expr inverse = -1 / tangent;
  return unless_huge(Op::Tan, x, select(sign_if_odd(n) != 0, inverse, tangent));
}

Expr asin(Expr x) {
  const Expr past_half = abs(x) > 0.5;
  const Expr angle = reduced_asin(x, past_half);
  return flip_sign(select(past_half, mul_add(angle, -2, pi / 2), angle), sign_bit(x));
}

Expr acos(Expr x) {
  const Expr past_half = abs(x) > 0.5;
  const Expr angle = reduced_asin(x, past_half);
  const Expr signed_angle = flip_sign(angle, sign_bit(x));
  const Expr outer = mul_add(signed_angle, 2, select(x < 0, x.literal(pi), 0));
  return select(past_half, outer, pi / 2 - signed_angle);
}

Expr atan(Expr x) {
  const Expr a = abs(x);
  const Expr steep = a > 1;
  return flip_sign(reduced_atan(select(steep, 1 / a, a), steep), sign_bit(x));
}

Expr atan2(Expr y, Expr x) {
  const Expr rise = abs(y);
  const Expr run = abs(x);
  const Expr smaller = min(run, rise);
  const Expr ratio = smaller / max(rise, run);
  const Expr diagonal = select(run == 0, 0, x.literal(1));  // For 0 / 0 and infinity / infinity.
  const Expr defined = select(rise == run, diagonal, ratio);
  const Expr angle = reduced_atan(defined, rise > run);
  const Expr mirrored = pi - angle;
  return copy_sign(select(is_negative(x), mirrored, angle), y);
}

}  // namespace thor::kernel::math
