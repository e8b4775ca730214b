#include "cuda/schedule/divisor.h"

#include <bit>

namespace thor::cuda {

using namespace kernel;

// With s = ceil(log2(d)) and m = floor(2^w * (2^s - d) / d) + 1, n / d is (high(m * n) + n) >> s (Granlund and
// Montgomery). The sum cannot overflow, since n is below 2^(w - 1).
Divisor::Divisor(Parameters& parameters, Dim divisor, DType index_dtype) : index_dtype_(index_dtype) {
  const DType bits = index_dtype == DType::I32 ? DType::U32 : DType::U64;
  const auto wide = static_cast<uint64_t>(divisor);
  const auto shift = static_cast<int>(std::bit_width(wide - 1));
  const __uint128_t excess = (__uint128_t{1} << shift) - wide;
  multiplier_ = parameters.scalar({bits, static_cast<uint64_t>((excess << (8 * size_of(bits))) / wide + 1)});
  shift_ = parameters.integer(shift, bits);
}

Value Divisor::divide(Builder& builder, Value dividend) const {
  const Value bits = builder.bitcast(builder.convert(dividend, index_dtype_), builder.type(multiplier_).dtype);
  const Value sum = builder.add(builder.apply(Opcode::MulHigh, {bits, multiplier_}), bits);
  return builder.bitcast(builder.apply(Opcode::Shr, {sum, shift_}), index_dtype_);
}

}  // namespace thor::cuda
