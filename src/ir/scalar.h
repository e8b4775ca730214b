#pragma once

#include <cstdint>
#include <string>

#include "ir/dtype.h"

namespace thor {

/// One element, held as its bytes in memory (zero-extended), so that equality tells 0.0 from -0.0.
struct Scalar {
  DType dtype = DType::Bool;
  uint64_t bits = 0;

  /// Converts as `astype` does: floats round to nearest even, integers wrap.
  static Scalar from_double(DType dtype, double value);
  static Scalar from_int(DType dtype, int64_t value);
  /// The ends of the dtype's order: infinities for the floats that have them.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  double to_double() const;
  int64_t to_int() const;  ///< For bools and integers; a uint64 wraps.

  bool operator==(const Scalar&) const = default;
};

std::string to_string(const Scalar& scalar);

}  // namespace thor
