#include "runtime/sort_order.h"

#include "ir/scalar.h"

namespace thor {

SortOrder sort_order(DType dtype, bool descending) {
  const uint64_t sign = uint64_t{1} << (8 * size_of(dtype) - 1);
  return {.largest = is_float(dtype) ? Scalar::highest(dtype).bits : 0,
          .flip = (is_signed(dtype) ? sign : 0) ^ (descending ? sign | (sign - 1) : 0)};
}

}  // namespace thor
