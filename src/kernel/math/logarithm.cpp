#include <numbers>

#include "kernel/math/coefficients.h"
#include "kernel/math/elementary.h"

namespace thor::kernel::math {
namespace {

using std::numbers::ln2;

/// `log(1 + f)` for `f` in [-0.25, 0.5].
Expr log_near_one(Expr f) {
  if (f.single()) {
    const Expr tail = polynomial(f, kLog);
    return mul_add(f * f, tail, f);
  }
  // It is 2 atanh(s), and 2s = f - fs, so the division's error reaches only the smaller terms.
  const Expr s = f / (2 + f);
  const Expr z = s * s;
  const Expr tail = polynomial(z, kAtanh);
  return mul_add(s, mul_add(z + z, tail, -f), f);
}

/// `log1p(small)`, or `log(2x)` once `x` is so large that the two agree and `small` might have overflowed.
Expr inverse_hyperbolic(Expr x, Expr small) {
  const Expr large = x > 0x1p28;
  const Expr logarithm = log1p(select(large, x - 1, small));
  return select(large, logarithm + ln2, logarithm);
}

}  // namespace

Expr log(Expr x) {
  const auto [mantissa, exponent] = decompose(x);
  return mul_add(exponent, ln2, log_near_one(mantissa - 1));
}

Expr log2(Expr x) {
  const auto [mantissa, exponent] = decompose(x);
  return mul_add(log_near_one(mantissa - 1), std::numbers::log2e, exponent);
}

/// The largest term is exact and comes last, so that powers of ten give whole numbers.
Expr log10(Expr x) {
  const auto [mantissa, exponent] = decompose(x);
  const std::span<const double> parts = kLog10Of2.like(x);
  const Expr near_one = log_near_one(mantissa - 1);
  return mul_add(exponent, parts[0], mul_add(near_one, std::numbers::log10e, exponent * parts[1]));
}

Expr log1p(Expr x) {
  if (x.features().gpu) return library(Op::Log1p, {x});
  const Expr sum = 1 + x;
  const Expr lost = x - (sum - 1);
  const auto [mantissa, exponent] = decompose(sum);
  const Expr restored = select(abs(lost) > 0, scale(lost, -exponent), 0);
  return copy_sign(mul_add(exponent, ln2, log_near_one(restored + (mantissa - 1))), x);
}

Expr asinh(Expr x) {
  const Expr a = abs(x);
  const Expr root = close_sqrt(mul_add(a, a, 1));
  return flip_sign(inverse_hyperbolic(a, mul_add(a, a / (1 + root), a)), sign_bit(x));
}

Expr acosh(Expr x) {
  const Expr excess = x - 1;
  return select(x < 1, kNaN, inverse_hyperbolic(x, excess + close_sqrt(mul_add(excess, excess, excess + excess))));
}

Expr atanh(Expr x) {
  const Expr a = abs(x);
  return copy_sign(0.5 * log1p(2 * (a / (1 - a))), x);
}

Expr log_add_exp(Expr a, Expr b) {
  // The last addition cancels when the result is near zero, which only a wider dtype can absorb.
  if (a.single()) {
    const Expr wide = a.to(DType::F64);
    return log_add_exp(wide, b.to(DType::F64)).to(DType::F32);
  }
  const Expr larger = max(a, b);
  const Expr smaller = min(b, a);  // So a NaN is in one or the other.
  const Expr excess = log1p(exp(exact_sum(smaller, -larger)));
  return larger + select(a == b, ln2, excess);
}

}  // namespace thor::kernel::math
