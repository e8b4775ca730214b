#include "kernel/math/integer.h"

#include <bit>

#include "ir/threefry.h"

namespace thor::kernel::math {
namespace {

/// `b` is neither 0 nor -1.
Expr quotient(Expr a, Expr b) {
  // CPUs have no vector integer division. A float that holds both with digits to spare truncates to the same quotient.
  if (a.features().gpu || b.constant() || a.width() == 64) return a / b;
  const DType real = a.width() == 32 ? DType::F64 : DType::F32;
  return (a.to(real) / b.to(real)).to(a.dtype() == DType::U32 ? DType::U32 : DType::I32).to(a.dtype());
}

}  // namespace

Division divide_truncating(Expr a, Expr b) {
  const bool sign = is_signed(a.dtype());
  const Expr special = sign ? (b == 0) | (b == -1) : b == 0;
  const Expr safe = select(special, 1, b);
  const Expr ordinary = quotient(a, safe);
  const Expr result = sign ? select(b == -1, -a, ordinary) : ordinary;
  return {select(b == 0, 0, result), a - ordinary * safe};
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
