#pragma once

#include <cstdint>
#include <vector>

#include "ir/shape.h"

namespace thor::kernel {

using ExprId = int32_t;

struct Term {
  ExprId expr = 0;  ///< A loop counter, a quotient or a checked index.
  Dim coefficient = 1;
  bool operator==(const Term&) const = default;
};

/// `offset + sum(coefficient * expr)`, in a canonical form. A remainder is written `i - n * (i / n)`, so that
/// splitting an index into coordinates and flattening them again cancels by itself.
struct Index {
  Dim offset = 0;
  std::vector<Term> terms;  ///< Sorted by `expr`; no coefficient is zero.

  static Index of(ExprId expr) { return {0, {{expr, 1}}}; }
  bool is_constant() const { return terms.empty(); }
  Dim coefficient(ExprId expr) const;
  uint64_t hash() const;
  bool operator==(const Index&) const = default;
};

Index operator+(const Index& a, const Index& b);
Index operator+(Index index, Dim offset);
Index operator*(Index index, Dim factor);
inline Index operator-(const Index& a, const Index& b) { return a + b * -1; }

/// The position of one element: an index for each axis.
using Coordinates = std::vector<Index>;

Index flatten(const Coordinates& coordinates, const Strides& strides);

}  // namespace thor::kernel
