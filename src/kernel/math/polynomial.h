#pragma once

#include <span>

#include "kernel/math/expr.h"

namespace thor::kernel::math {

/// Numbers that differ with the precision.
struct Table {
  std::span<const double> float32;
  std::span<const double> float64;

  std::span<const double> like(Expr x) const { return x.single() ? float32 : float64; }
};

/// A float32 function of `x >= 0` as 32 quartics, which widen as `x` grows.
struct Pieces {
  double stretch;  ///< The top bits of `x * stretch + offset` choose the piece.
  double offset;
  double limit;                     ///< In the last piece, which is constant.
  std::span<const double> columns;  ///< The pieces' centres, then each coefficient in turn.
};

/// By Horner's rule, which takes the fewest instructions; schedules hide its latency with wide vectors.
Expr polynomial(Expr x, const Table& coefficients);
/// `x + x^3 p(z)`, where `z` is `x^2`. It may lose the sign of zero.
Expr odd_polynomial(Expr x, Expr z, const Table& coefficients);

/// These need AVX-512, where two registers hold a table.
Expr lookup(Expr index_in_low_bits, std::span<const double> table);
Expr odd_piecewise(Expr x, const Pieces& pieces);

}  // namespace thor::kernel::math
