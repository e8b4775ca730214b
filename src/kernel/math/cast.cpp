#include "kernel/math/cast.h"

#include <cmath>

#include "ir/float_format.h"

namespace thor::kernel::math {
namespace {

constexpr int kExtraBits = 13;                // Of float32's fraction over float16's.
constexpr int kExtraBias = (127 - 15) << 23;  // Likewise for the exponent, in its place.
constexpr int kHalfInfinity = 0x7C00;
constexpr int kHalfNaN = 0x7E00;

Expr widen_float16(Expr x) {
  if (x.features().float16_conversion) return x.to(DType::F32);
  const Expr bits = x.bits().to(DType::I32);
  const Expr magnitude = bits & 0x7FFF;
  const Expr rebiased = (magnitude << kExtraBits) + kExtraBias;
  const Expr large = select(magnitude >= kHalfInfinity, rebiased + kExtraBias, rebiased);
  const Expr subnormal = magnitude.to(DType::F32) * 0x1p-24;
  return (select(magnitude < 0x400, subnormal.signed_bits(), large) | ((bits ^ magnitude) << 16)).as(DType::F32);
}

/// `bits >> count`, rounded to nearest even.
Expr round_off(Expr bits, int count) { return (bits + ((bits >> count) & 1) + ((1 << (count - 1)) - 1)) >> count; }

/// From float32, to a format with fewer exponent bits.
Expr narrow(Expr x, DType dtype) {
  if (dtype == DType::F16 && x.features().float16_conversion) return x.to(dtype);
  const FloatFormat format = float_format(dtype);
  const int extra_bits = 23 - format.fraction_bits;
  const int extra_bias = (126 + format.min_exponent) << 23;
  const Expr magnitude = abs(x);
  const Expr normal = min(round_off(magnitude.signed_bits() - extra_bias, extra_bits), format.overflow);
  // The last place of `anchor` is worth that of a subnormal, so the addition does the rounding.
  const Expr anchor = x.literal(std::ldexp(1.0, format.min_exponent + extra_bits));
  const Expr subnormal = (magnitude + anchor).signed_bits() - anchor.signed_bits();
  const Expr is_subnormal = magnitude < std::ldexp(1.0, format.min_exponent);
  const Expr rounded = select(is_nan(x), format.nan, select(is_subnormal, subnormal, normal));
  const Expr sign = sign_bit(x) >> (32 - 8 * size_of(dtype));
  return (rounded | sign.signed_bits()).to(unsigned_like(dtype)).as(dtype);
}

/// e5m2 is the upper byte of a float16. e4m3 fits one too, with an exponent that is 8 too low.
Expr widen_float8(Expr x) {
  const Expr upper = x.bits().to(DType::U16) << 8;
  if (x.dtype() == DType::F8E5M2) return widen_float16(upper.as(DType::F16));
  const Expr magnitude = upper & 0x7F00;
  const Expr moved = select(magnitude == 0x7F00, kHalfNaN, magnitude >> 1);
  return widen_float16((moved | (upper ^ magnitude)).as(DType::F16)) * 0x1p8;
}

Expr widen_bfloat16(Expr x) { return (x.bits().to(DType::U32) << 16).as(DType::F32); }

Expr narrow_to_bfloat16(Expr x) {
  const Expr quiet = (x.bits() >> 16) | 0x40;
  return select(is_nan(x), quiet, round_off(x.bits(), 16)).to(DType::U16).as(DType::BF16);
}

/// Clears the low `count` bits of a 64-bit `x`, which stick to the next: a later rounding still sees no false tie.
Expr round_to_odd(Expr x, int count) {
  const uint64_t cut = (uint64_t{1} << count) - 1;
  return ((x.bits() | ((x.bits() & cut) + cut)) & ~cut).as(x.dtype());
}

/// A float32 that rounds to the same narrow `dtype` as `x` does.
Expr approach(Expr x, DType dtype) {
  if (size_of(x.dtype()) < 4 || x.dtype() == DType::F32) return x.to(DType::F32);
  if (is_integer(x.dtype()) && dtype != DType::BF16) return x.to(DType::F32);  // Exact until `dtype` overflows.
  Expr wide = x.to(DType::F64);
  if (is_integer(x.dtype()) && size_of(x.dtype()) == 8)
    wide = select(abs(wide) < 0x1p53, wide, round_to_odd(x, 11).to(DType::F64));
  return round_to_odd(wide, 40).to(DType::F32);  // The 13 bits that are left fit even where bfloat16 is subnormal.
}

/// Goes through a wider signed integer where there is one, so that small overflows wrap as they do in NumPy.
Expr float_to_integer(Expr x, DType dtype) {
  if (dtype == DType::U64) {
    const Expr high = x >= 0x1p63;
    const Expr low_bits = select(high, x - 0x1p63, x).to(DType::I64).bits();
    return select(high, low_bits ^ (uint64_t{1} << 63), low_bits);
  }
  return x.to(dtype == DType::U32 || dtype == DType::I64 ? DType::I64 : DType::I32).to(dtype);
}

}  // namespace

Expr cast(Expr x, DType dtype) {
  const DType from = x.dtype();
  if (from == dtype) return x;
  if (const std::optional<Scalar> known = x.constant(); known && is_float(from) && is_float(dtype))
    return x.with(x.builder().constant(Scalar::from_double(dtype, known->to_double()), x.lanes()));
  if (from == DType::F16) return cast(widen_float16(x), dtype);
  if (from == DType::BF16) return cast(widen_bfloat16(x), dtype);
  if (is_float8(from)) return cast(widen_float8(x), dtype);
  if (dtype == DType::BF16) return narrow_to_bfloat16(approach(x, dtype));
  if (is_narrow_float(dtype)) return narrow(approach(x, dtype), dtype);
  return is_float(from) && is_integer(dtype) ? float_to_integer(x, dtype) : x.to(dtype);
}

}  // namespace thor::kernel::math
