#include "kernel/math/division.h"

#include <cmath>

#include "kernel/math/floats.h"

namespace thor::kernel::math {
namespace {

bool has_exact_inverse(Expr b) {
  const std::optional<Scalar> known = b.constant();
  int exponent = 0;
  return known && std::abs(std::frexp(known->to_double(), &exponent)) == 0.5 && std::abs(exponent) < exponent_bias(b);
}

/// `a / b` as two multiplications, if `a` is a byte and they give the quotient's bits for every one.
std::optional<Expr> divide_byte(Expr a, Expr b) {
  const std::optional<Scalar> known = b.constant();
  const Instruction& source = a.builder().definition(a.value());
  if (!known || !a.single() || !a.features().fma || source.opcode != Opcode::Convert ||
      a.builder().type(source.operands[0]).dtype != DType::U8)
    return std::nullopt;
  const auto divisor = static_cast<float>(known->to_double());
  if (std::isnan(divisor) || divisor < 0x1p-60F || divisor > 0x1p60F) return std::nullopt;
  const float high = 1 / divisor;
  const auto low = static_cast<float>(1.0 / divisor - high);
  for (int byte = 0; byte < 256; ++byte) {
    const auto x = static_cast<float>(byte);
    if (std::fma(x, high, x * low) != x / divisor) return std::nullopt;
  }
  return mul_add(a, high, a * low);
}

/// Whether truncating went past the floor.
Expr overshot(Expr rest, Expr b) { return select(b < 0, rest > 0, rest < 0); }

}  // namespace

Expr divide(Expr a, Expr b) {
  const bool shared = b.lanes() == 1 && a.lanes() > 1;
  if (has_exact_inverse(b) || (a.features().fast_math && (shared || b.constant()))) return a * (1 / b);
  if (const std::optional<Expr> quick = divide_byte(a, b)) return *quick;
  return a / b;
}

Expr fmod(Expr a, Expr b) {
  const bool fused = a.features().fma;
  if (a.features().gpu || (!fused && !a.single())) return library(Op::Fmod, {a, b});
  const Expr x = abs(a);
  const Expr y = abs(b);
  const Expr whole = trunc(x / y);  // One too large if the division rounded up to it.
  const DType exact = fused ? a.dtype() : DType::F64;
  const Expr rest = mul_add(-whole.to(exact), y.to(exact), x.to(exact)).to(a.dtype());
  const Expr rare = (whole >= std::ldexp(1, fraction_bits(a))) | (y == kInfinity);
  return patch(copy_sign(select(rest < 0, rest + y, rest), a), rare, Op::Fmod, {a, b});
}

Expr remainder(Expr a, Expr b) {
  const Expr rest = fmod(a, b);
  return copy_sign(select(overshot(rest, b), rest + b, rest), b);
}

/// From the remainder, as Python does it, so that the two agree.
Expr floor_divide(Expr a, Expr b) {
  const Expr rest = fmod(a, b);
  const Expr truncated = (a - rest) / b;
  const Expr whole = select(overshot(rest, b), truncated - 1, truncated);
  const Expr snapped = select(whole - floor(whole) > 0.5, floor(whole) + 1, floor(whole));
  const Expr zero = (sign_bit(a) ^ sign_bit(b)).as(a.dtype());
  return select(b == 0, a / b, select(whole == 0, zero, snapped));
}

}  // namespace thor::kernel::math
