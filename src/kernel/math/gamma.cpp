#include "kernel/math/coefficients.h"
#include "kernel/math/elementary.h"

namespace thor::kernel::math {
namespace {

Pair negated(const Pair& a) { return {-a.high, -a.low}; }

Pair choose(Expr condition, const Pair& a, const Pair& b) {
  return {select(condition, a.high, b.high), select(condition, a.low, b.low)};
}

Pair plus(const Pair& a, const Pair& b) {
  const Pair sum = exact_sum(a.high, b.high);
  return {sum.high, a.low + b.low + sum.low};
}

Pair times(const Pair& a, Expr b) {
  const Pair product = exact_product(a.high, b);
  return {product.high, mul_add(a.low, b, product.low)};
}

Pair constant(Expr like, const Table& parts) {
  return {like.literal(parts.like(like)[0]), like.literal(parts.like(like)[1])};
}

Pair log_of_pair(const Pair& x) {
  const Pair logarithm = precise_log(x.high);
  return {logarithm.high, logarithm.low + x.low / x.high};
}

/// The factor between `|gamma(n + f)|` and `gamma(2 + f)`, for `n` from 0 to 5. Below 2 it is a divisor.
Pair recurrence(Expr n, Expr f) {
  const Expr x = n + f;
  const auto factor = [&](int k) { return select(n >= k + 2, x - k, 1); };
  const Pair next = exact_ordered_sum(x.literal(1), f);
  const Pair first = choose(n == 0, next, {factor(2), x.literal(0)});
  const Pair two = times(first, select(n < 2, abs(x), factor(1)));
  return times(two, factor(3));
}

/// For `x >= -1/2`. A small `x` is shifted to near 2, and a large one takes Stirling's series.
Pair unreflected_log_gamma(Expr x) {
  const Expr n = round(x);
  const Expr f = x - n;
  const Expr is_small = x < 5.5;
  const Pair logarithm = log_of_pair(choose(is_small, recurrence(n, f), {x, x.literal(0)}));

  const Pair linear = times(constant(x, kDigammaOf2), f);
  const Expr curve = polynomial(f, kLogGamma);
  const Pair near_two{linear.high, mul_add(f * f, curve, linear.low)};
  const Pair shift = choose(n < 2, negated(logarithm), logarithm);

  const Expr inverse = 1 / x;
  const Pair offset = constant(x, kStirlingOffset);
  const Pair series{offset.high, mul_add(inverse, polynomial(inverse * inverse, kStirling), offset.low)};
  const Pair growth = times({logarithm.high - 1, logarithm.low}, x - 0.5);

  const Pair small_part = choose(is_small, near_two, series);
  return plus(small_part, choose(is_small, shift, growth));
}

/// `log |gamma(x)|`, precise enough to exponentiate. The low part is meaningless where the high one is infinite.
Pair precise_log_gamma(Expr x) {
  const Expr is_reflected = x < -0.5;
  const Expr y = select(is_reflected, -x, x);
  const Pair direct = unreflected_log_gamma(y);

  // |gamma(x) gamma(-x)| = 1 / |x f sinc(f)|, where f is the distance from x to a whole number.
  const Expr f = abs(y - round(y));
  const Pair both = plus(direct, log_of_pair(exact_product(y, f)));
  const Expr z = f * f;
  const Pair reflected = negated({both.high, mul_add(z, polynomial(z, kLogSinc), both.low)});

  const Pair parts = choose(is_reflected, reflected, direct);
  const Pair sum = exact_sum(parts.high, parts.low);
  return {select(abs(parts.high) < kInfinity, sum.high, parts.high), sum.low};
}

Expr is_negative_whole(Expr x) {
  const Expr is_whole = floor(x) == x;
  return is_whole & (x < 0);
}

/// For `x >= 0`. Near the root it is a multiple of the distance from there.
Expr positive_digamma(Expr x) {
  const Expr is_large = x >= 3.5;
  const Expr shift = select(x < 1, -1, select(x < 2.5, 0, x.literal(1)));
  const Expr inverse = 1 / select(is_large, x, x - max(shift, 0));

  const Pair root = constant(x, kDigammaRoot);
  const Expr moved = x - shift;
  const Expr lost = x - (moved + shift);
  const Expr distance = (moved - root.high) + (lost - root.low);
  const Expr shifted = mul_add(distance, polynomial(moved - 1.75, kDigamma), distance);
  const Expr small = mul_add(inverse, shift, shifted);

  const Expr series = mul_add(inverse, polynomial(inverse * inverse, kDigammaTail), 0.5);
  const Expr large = mul_add(-inverse, series, log(x));
  return select(is_large, large, small);
}

}  // namespace

Expr gamma(Expr x) {
  const Expr magnitude = exp(precise_log_gamma(min(200, x)));
  const Expr half = floor(x) * 0.5;
  const Expr is_odd = floor(half) != half;
  const Expr value = select(is_odd | (x == 0), flip_sign(magnitude, sign_bit(x)), magnitude);
  return select(is_negative_whole(x), kNaN, value);
}

Expr log_gamma(Expr x) {
  const Expr value = precise_log_gamma(x).high;
  const Expr defined = select(is_negative_whole(x), kInfinity, value);
  return select(abs(x) == kInfinity, x, defined);
}

Expr digamma(Expr x) {
  const Expr direct = positive_digamma(select(x < 0, 1 - x, x));
  const Expr f = x - round(x);
  const Expr z = f * f;
  const Expr vanishing = mul_add(f, -4 * f, 1);
  const Expr tail = polynomial(z, kCotangent);
  const Expr cotangent = mul_add(vanishing * z, tail, vanishing) / f;
  const Expr reflected = select(f == 0, kNaN, direct - cotangent);
  return select(x < 0, reflected, direct);
}

}  // namespace thor::kernel::math
