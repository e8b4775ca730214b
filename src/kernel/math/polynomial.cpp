#include "kernel/math/polynomial.h"

namespace thor::kernel::math {

Expr polynomial(Expr x, const Table& coefficients) {
  const std::span<const double> terms = coefficients.like(x);
  Expr sum = x.literal(terms.back());
  for (size_t k = terms.size() - 1; k-- > 0;) sum = mul_add(sum, x, terms[k]);
  return sum;
}

Expr odd_polynomial(Expr x, Expr z, const Table& coefficients) {
  const Expr tail = polynomial(z, coefficients);
  return mul_add(x * z, tail, x);
}

Expr lookup(Expr index_in_low_bits, std::span<const double> table) {
  const Expr index = index_in_low_bits;
  std::vector<int64_t> bits;
  for (const double entry : table) bits.push_back(static_cast<int64_t>(Scalar::from_double(index.dtype(), entry).bits));
  return index.with(index.builder().native(Native::Lookup, {index.value()}, std::move(bits)));
}

Expr odd_piecewise(Expr x, const Pieces& pieces) {
  constexpr size_t kCount = 32;
  const Expr magnitude = min(pieces.limit, abs(x));
  const Expr index = (mul_add(magnitude, pieces.stretch, pieces.offset).bits() >> 20).as(DType::F32);
  const auto column = [&](size_t k) { return lookup(index, pieces.columns.subspan(k * kCount, kCount)); };
  const Expr distance = magnitude - column(0);
  size_t k = pieces.columns.size() / kCount - 1;
  Expr sum = column(k);
  while (--k > 0) sum = mul_add(sum, distance, column(k));
  return flip_sign(sum, sign_bit(x));
}

}  // namespace thor::kernel::math
