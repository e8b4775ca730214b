#include "ir/scalar.h"

#include <cmath>
#include <limits>

#include "harness.h"

namespace thor {
namespace {

double rounded(DType dtype, double value) { return Scalar::from_double(dtype, value).to_double(); }

TEST(every_half_survives_a_trip_through_double) {
  for (const DType dtype : {DType::F16, DType::BF16}) {
    for (uint64_t bits = 0; bits <= 0xFFFF; ++bits) {
      const double value = Scalar{dtype, bits}.to_double();
      if (!std::isnan(value)) CHECK_EQ(Scalar::from_double(dtype, value).bits, bits);
    }
  }
}

TEST(halves_round_to_nearest_even) {
  CHECK_EQ(rounded(DType::F16, 2049), 2048.0);
  CHECK_EQ(rounded(DType::F16, 2051), 2052.0);
  CHECK_EQ(rounded(DType::F16, 2049.0000001), 2050.0);
  CHECK_EQ(rounded(DType::BF16, 257), 256.0);
  CHECK_EQ(rounded(DType::BF16, 259), 260.0);
}

TEST(halves_overflow_and_underflow_at_the_midpoints) {
  CHECK_EQ(rounded(DType::F16, 65519), 65504.0);
  CHECK(std::isinf(rounded(DType::F16, 65520)));
  CHECK_EQ(rounded(DType::F16, 0x1p-25), 0.0);
  CHECK_EQ(rounded(DType::F16, 0x1.1p-25), 0x1p-24);
  CHECK(std::isnan(rounded(DType::BF16, std::nan(""))));
}

TEST(integers_wrap_and_floats_truncate) {
  CHECK_EQ(Scalar::from_int(DType::I8, 200).to_int(), -56);
  CHECK_EQ(Scalar::from_int(DType::U16, -1).to_int(), 65535);
  CHECK_EQ(Scalar::from_double(DType::I32, -2.9).to_int(), -2);
  CHECK_EQ(Scalar::from_double(DType::U64, 0x1p63).bits, uint64_t{1} << 63);
  CHECK_EQ(Scalar::from_int(DType::Bool, 256).bits, 1U);
}

TEST(the_zeros_differ) { CHECK(Scalar::from_double(DType::F32, 0.0) != Scalar::from_double(DType::F32, -0.0)); }

TEST(each_dtype_has_its_ends) {
  CHECK_EQ(Scalar::lowest(DType::I8).to_int(), -128);
  CHECK_EQ(Scalar::highest(DType::I64).to_int(), std::numeric_limits<int64_t>::max());
  CHECK_EQ(to_string(Scalar::highest(DType::U64)), "18446744073709551615");
  CHECK_EQ(to_string(Scalar::highest(DType::Bool)), "1");
  CHECK_EQ(to_string(Scalar::lowest(DType::BF16)), "-inf");
}

}  // namespace
}  // namespace thor
