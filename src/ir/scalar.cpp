#include "ir/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/float_format.h"
#include "support/format.h"

namespace thor {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t encode_narrow(double value, FloatFormat format) {
  const uint64_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return sign | format.nan;
  if (std::isinf(value)) return sign | format.overflow;
  const int exponent = std::max(std::ilogb(value), format.min_exponent);
  // The significand's leading bit, and any carry from rounding, add into the exponent field.
  const auto significand =
      static_cast<uint64_t>(std::rint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  const uint64_t bits = (static_cast<uint64_t>(exponent - format.min_exponent) << format.fraction_bits) + significand;
  return sign | std::min<uint64_t>(bits, format.overflow);
}

double decode_narrow(uint64_t bits, FloatFormat format) {
  const double sign = (bits & format.sign) != 0 ? -1.0 : 1.0;
  const uint64_t magnitude = bits & (format.sign - 1);
  if (magnitude == format.overflow && format.has_infinity()) return sign * kInfinity;
  if (magnitude >= format.overflow) return std::copysign(std::nan(""), sign);
  const uint64_t scale = std::max<uint64_t>(magnitude >> format.fraction_bits, 1) - 1;
  const auto significand = static_cast<double>(magnitude - (scale << format.fraction_bits));
  return sign * std::ldexp(significand, static_cast<int>(scale) + format.min_exponent - format.fraction_bits);
}

int unused_bits(DType dtype) { return 64 - 8 * size_of(dtype); }

/// Truncates; a value that no 64-bit integer holds gives the most negative one, as x86 does.
int64_t truncate(double value) {
  if (value >= 0x1p63 && value < 0x1p64) return static_cast<int64_t>(static_cast<uint64_t>(value));
  return std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min();
}

/// A double that rounds to the same narrower float as `value`: the bits that are cut off stick to the last one.
double round_to_odd(int64_t value) {
  constexpr int64_t kCut = (1 << 11) - 1;
  const auto nearest = static_cast<double>(value);
  return std::abs(nearest) < 0x1p53 ? nearest : static_cast<double>((value | ((value & kCut) + kCut)) & ~kCut);
}

}  // namespace

Scalar Scalar::from_double(DType dtype, double value) {
  if (is_narrow_float(dtype)) return {dtype, encode_narrow(value, float_format(dtype))};
  switch (dtype) {
    case DType::Bool: return {dtype, value != 0 ? 1U : 0U};
    case DType::F32: return {dtype, std::bit_cast<uint32_t>(static_cast<float>(value))};
    case DType::F64: return {dtype, std::bit_cast<uint64_t>(value)};
    default: return from_int(dtype, truncate(value));
  }
}

Scalar Scalar::from_int(DType dtype, int64_t value) {
  if (is_integer(dtype)) return {dtype, static_cast<uint64_t>(value) << unused_bits(dtype) >> unused_bits(dtype)};
  return from_double(dtype, dtype == DType::F64 ? static_cast<double>(value) : round_to_odd(value));
}

Scalar Scalar::lowest(DType dtype) {
  if (is_float(dtype)) return from_double(dtype, -highest(dtype).to_double());
  return {dtype, is_signed(dtype) ? uint64_t{1} << (63 - unused_bits(dtype)) : 0};
}

Scalar Scalar::highest(DType dtype) {
  if (dtype == DType::F8E4M3) return {dtype, float_format(dtype).overflow - 1};
  if (is_float(dtype)) return from_double(dtype, kInfinity);
  return from_int(dtype, static_cast<int64_t>(~lowest(dtype).bits));
}

double Scalar::to_double() const {
  if (is_narrow_float(dtype)) return decode_narrow(bits, float_format(dtype));
  switch (dtype) {
    case DType::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case DType::F64: return std::bit_cast<double>(bits);
    default: return is_signed(dtype) ? static_cast<double>(to_int()) : static_cast<double>(bits);
  }
}

int64_t Scalar::to_int() const {
  if (!is_signed(dtype)) return static_cast<int64_t>(bits);
  return static_cast<int64_t>(bits << unused_bits(dtype)) >> unused_bits(dtype);
}

std::string to_string(const Scalar& scalar) {
  if (is_float(scalar.dtype)) return to_string(scalar.to_double());
  return is_signed(scalar.dtype) ? to_string(scalar.to_int()) : to_string(scalar.bits);
}

}  // namespace thor
