#include "kernel/math/integer.h"

#include <algorithm>
#include <bit>

#include "ir/threefry.h"

namespace thor::kernel::math {
namespace {

/// Two estimates from a reciprocal that is a little too small. The first leaves a quotient under 2^16, and the second
/// is at most one short.
Division divide_words(Expr a, Expr b) {
  const Expr inverse = (1 - 0x1p-50) / b.to(DType::F64);
  const auto estimate = [&](Expr dividend) { return (dividend.to(DType::F64) * inverse).to(DType::U64); };
  const Expr first = estimate(a);
  const Expr second = estimate(a - first * b);
  const Expr rest = a - first * b - second * b;
  return {select(rest >= b, first + second + 1, first + second), min(rest, rest - b)};
}

Division divide_signed_words(Expr a, Expr b) {
  const auto [whole, rest] = divide_words(abs(a).bits(), abs(b).bits());
  return {select((a ^ b) < 0, -whole, whole).signed_bits(), select(a < 0, -rest, rest).signed_bits()};
}

/// A float that holds both with digits to spare truncates to the same quotient.
Expr divide_in_floats(Expr a, Expr b) {
  const DType real = a.width() == 32 ? DType::F64 : DType::F32;
  const Expr x = a.to(real);
  // Half a step further from zero, no quotient is within rounding error of an integer.
  const Expr quotient = b.lanes() < a.lanes() ? (x + copy_sign(0.5, x)) * (1 / b.to(real)) : x / b.to(real);
  return quotient.to(a.dtype() == DType::U32 ? DType::U32 : DType::I32).to(a.dtype());
}

/// `b` is neither 0 nor -1. CPUs have no vector integer division, and only AVX-512 converts 64-bit lanes.
Division divide_ordinary(Expr a, Expr b) {
  if (a.width() == 64 && a.features().avx512 && std::max(a.lanes(), b.lanes()) > 1)
    return is_signed(a.dtype()) ? divide_signed_words(a, b) : divide_words(a, b);
  const Expr whole = a.features().gpu || b.constant() || a.width() == 64 ? a / b : divide_in_floats(a, b);
  return {whole, a - whole * b};
}

}  // namespace

Division divide_truncating(Expr a, Expr b) {
  const bool sign = is_signed(a.dtype());
  const Expr special = sign ? (b == 0) | (b == -1) : b == 0;
  const auto [whole, rest] = divide_ordinary(a, select(special, 1, b));
  return {select(b == 0, 0, sign ? select(b == -1, -a, whole) : whole), rest};
}

Division divide_flooring(Expr a, Expr b) {
  if (const std::optional<Scalar> known = b.constant();
      known && known->to_int() > 0 && std::has_single_bit(known->bits))
    return {a >> std::countr_zero(known->bits), a & (b - 1)};
  const Division truncated = divide_truncating(a, b);
  if (!is_signed(a.dtype())) return truncated;
  const auto& [whole, rest] = truncated;
  const Expr overshot = select(b < 0, rest > 0, rest < 0);
  return {select(overshot, whole - 1, whole), select(overshot, rest + b, rest)};
}

Expr shift_left(Expr x, Expr count) { return select(count.bits() < x.width(), x << (count & (x.width() - 1)), 0); }

Expr shift_right(Expr x, Expr count) {
  if (is_signed(x.dtype())) return x >> min(count.bits(), x.width() - 1).signed_bits();
  return select(count < x.width(), x >> (count & (x.width() - 1)), 0);
}

Expr unrolled_power(Expr base, uint64_t exponent) {
  if (exponent == 1) return base;
  const Expr root = unrolled_power(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

Expr integer_power(Expr base, Expr exponent) {
  if (const std::optional<Scalar> known = exponent.constant(); known && known->to_int() >= 0)
    return known->bits == 0 ? base.literal(1) : unrolled_power(base, known->bits);
  const bool sign = is_signed(base.dtype());
  Builder& builder = base.builder();
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const auto variable = [&](Expr initial) { return builder.variable(builder.splat(initial.value(), lanes)); };
  const auto get = [&](Value held) { return base.with(builder.get(held)); };

  const Value product = variable(base.literal(1));
  const Value square = variable(base);
  const Value bits = builder.variable((sign ? select(exponent < 0, exponent & 1, exponent) : exponent).value());
  const Value more = builder.variable(any(get(bits) != 0).value());
  builder.repeat_while(more, [&] {
    const Expr left = get(bits);
    const Expr factor = get(square);
    const Expr so_far = get(product);
    builder.set(product, select((left & 1) != 0, so_far * factor, so_far).value());
    builder.set(square, (factor * factor).value());
    builder.set(bits, (left >> 1).value());
    builder.set(more, any((left >> 1) != 0).value());
  });
  return sign ? select((exponent < 0) & (abs(base) != 1), 0, get(product)) : get(product);
}

Expr threefry(Expr key, Expr counter) {
  const auto halves = [](Expr word) { return std::array{word.to(DType::U32), (word >> 32).to(DType::U32)}; };
  const auto [low, high] = threefry_2x32(halves(key), halves(counter));
  return low.to(DType::U64) | (high.to(DType::U64) << 32);
}

}  // namespace thor::kernel::math
