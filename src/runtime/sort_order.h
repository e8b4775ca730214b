#pragma once

#include <cstdint>

#include "ir/dtype.h"

namespace thor {

/// Turns the bits of an element into an unsigned key of the same width that sorts as the element should. A float is
/// first placed by sign and magnitude around the middle of the keys, where both zeros meet, and every NaN
/// takes the last.
struct SortOrder {
  uint64_t largest = 0;  ///< The bits of the largest float that is not NaN, or zero for integers.
  uint64_t flip = 0;     ///< The bits to invert: the sign of an integer, and all of them for a descending sort.
};

SortOrder sort_order(DType dtype, bool descending);

}  // namespace thor
