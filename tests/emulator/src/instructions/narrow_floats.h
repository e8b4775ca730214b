#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "instructions/lanewise.h"

namespace thor::emulator {

/// The value of a narrow float that lies in the low bits.
template <Kind kKind>
[[gnu::always_inline]] inline float widen(uint32_t bits) {
  if constexpr (kKind == Kind::TF32) {
    return std::bit_cast<float>(bits & 0xffffe000);
  } else if constexpr (kKind == Kind::BF16) {
    return std::bit_cast<float>(bits << 16);
  } else if constexpr (kKind == Kind::E5M2) {
    return widen<Kind::F16>(bits << 8);
  } else if constexpr (kKind == Kind::E4M3) {
    const float value = widen<Kind::F16>((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
    return (bits & 0x7f) == 0x7f ? std::numeric_limits<float>::quiet_NaN() : value;
  } else {
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224U : 112U) << 23);
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
  }
}

/// Calls `make` with a `std::integral_constant` for a narrow kind.
template <typename Make>
auto for_narrow_float(Kind kind, Make make) {
  using enum Kind;
  if (kind == F16) return make(std::integral_constant<Kind, F16>{});
  if (kind == BF16) return make(std::integral_constant<Kind, BF16>{});
  if (kind == TF32) return make(std::integral_constant<Kind, TF32>{});
  if (kind == E4M3) return make(std::integral_constant<Kind, E4M3>{});
  return make(std::integral_constant<Kind, E5M2>{});
}

uint32_t narrow(double value, Kind kind, Narrowing narrowing = {});

/// A GPU gives this one NaN for float32 results, whatever went in.
inline float canonical(float value) { return value != value ? std::bit_cast<float>(0x7fffffffU) : value; }
inline double canonical(double value) { return value; }

}  // namespace thor::emulator
