#pragma once

#include <cstdint>

#include "ir/dtype.h"

namespace thor {

/// The encoding of a float that is narrower than float32. The patterns lack their sign.
struct FloatFormat {
  int fraction_bits;
  int min_exponent;  ///< That of the smallest normal number.
  uint32_t sign;
  uint32_t overflow;  ///< What follows the largest finite number: infinity, or NaN in a format without one.
  uint32_t nan;

  constexpr bool has_infinity() const { return overflow != nan; }
};

constexpr FloatFormat float_format(DType narrow) {
  switch (narrow) {
    case DType::F8E4M3: return {3, -6, 0x80, 0x7F, 0x7F};
    case DType::F8E5M2: return {2, -14, 0x80, 0x7C, 0x7E};
    case DType::BF16: return {7, -126, 0x8000, 0x7F80, 0x7FC0};
    default: return {10, -14, 0x8000, 0x7C00, 0x7E00};
  }
}

}  // namespace thor
