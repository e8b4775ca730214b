// The edges where C++ and NumPy part ways. The Python suite compares every operation with NumPy itself.

#include "ir/evaluate.h"

#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "harness.h"

namespace thor {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

int64_t on_integers(Op op, DType dtype, int64_t x, int64_t y) {
  return evaluate(op, dtype, std::array{Scalar::from_int(dtype, x), Scalar::from_int(dtype, y)}).to_int();
}

double on_floats(Op op, DType dtype, double x, double y) {
  return evaluate(op, dtype, std::array{Scalar::from_double(dtype, x), Scalar::from_double(dtype, y)}).to_double();
}

TEST(every_operation_takes_every_dtype_that_the_table_promises) {
  for (const OpInfo& rule : kOps) {
    if (rule.result == ResultRule::Given) continue;
    for (size_t k = 0; k < kDTypes.size(); ++k) {
      if ((rule.accepts & kind_set(kDTypes[k].kind)) == 0) continue;
      const auto dtype = static_cast<DType>(k);
      if (rule.op == Op::Threefry && dtype != DType::U64) continue;
      const DType result = rule.result == ResultRule::Bool ? DType::Bool : dtype;
      CHECK_EQ(evaluate(rule.op, result, std::vector<Scalar>(rule.arity, Scalar::from_int(dtype, 1))).dtype, result);
    }
  }
}

TEST(threefry_gives_the_answers_that_its_authors_published) {
  const auto hash = [](uint64_t key, uint64_t counter) {
    return evaluate(Op::Threefry, DType::U64, std::array{Scalar{DType::U64, key}, Scalar{DType::U64, counter}}).bits;
  };
  CHECK_EQ(hash(0, 0), 0x99ba4efe6b200159U);
  CHECK_EQ(hash(0x0370734413198a2eU, 0x85a308d3243f6a88U), 0x483df7a0c4923a9cU);
}

TEST(integer_division_rounds_down_and_never_traps) {
  CHECK_EQ(on_integers(Op::FloorDivide, DType::I32, -7, 2), -4);
  CHECK_EQ(on_integers(Op::Remainder, DType::I32, -7, 2), 1);
  CHECK_EQ(on_integers(Op::Fmod, DType::I32, -7, 2), -1);
  CHECK_EQ(on_integers(Op::FloorDivide, DType::U8, 5, 0), 0);
  CHECK_EQ(on_integers(Op::FloorDivide, DType::I64, kLowest, -1), kLowest);
  CHECK_EQ(on_integers(Op::Remainder, DType::I64, kLowest, -1), 0);
  CHECK_EQ(on_integers(Op::FloorDivide, DType::U64, 5, -1), 0);
}

TEST(a_count_out_of_range_shifts_every_bit_out) {
  for (const int64_t count : {8, 64, 127, -1}) {
    CHECK_EQ(on_integers(Op::ShiftLeft, DType::I8, 1, count), 0);
    CHECK_EQ(on_integers(Op::ShiftRight, DType::I8, -100, count), -1);
    CHECK_EQ(on_integers(Op::ShiftRight, DType::U8, 200, count), 0);
  }
  CHECK_EQ(on_integers(Op::ShiftRight, DType::U64, -1, 64), 0);
}

TEST(integer_powers_wrap) {
  CHECK_EQ(on_integers(Op::Pow, DType::U8, 3, 6), 729 % 256);
  CHECK_EQ(on_integers(Op::Pow, DType::I32, 0, 0), 1);
  CHECK_EQ(on_integers(Op::Pow, DType::I32, -1, -3), -1);
  CHECK_EQ(on_integers(Op::Pow, DType::I32, 2, -1), 0);
}

TEST(a_float_quotient_goes_with_its_remainder) {
  CHECK_EQ(on_floats(Op::FloorDivide, DType::F64, 1, 0.1), 9.0);
  CHECK_EQ(on_floats(Op::FloorDivide, DType::F32, -1, kInfinity), -1.0);
  CHECK_EQ(on_floats(Op::Remainder, DType::F32, -1, kInfinity), kInfinity);
  CHECK(std::signbit(on_floats(Op::Remainder, DType::F32, 4, -2)));
}

TEST(halves_round_and_step_in_their_own_dtype) {
  CHECK_EQ(on_floats(Op::Add, DType::F16, 2048, 1), 2048.0);
  CHECK_EQ(on_floats(Op::NextAfter, DType::F16, 2048, kInfinity), 2050.0);
  CHECK_EQ(on_floats(Op::NextAfter, DType::BF16, 0, -1), -0x1p-133);
}

TEST(a_wide_integer_is_rounded_once) {
  const Scalar just_above_a_tie{DType::U64, (uint64_t{1} << 63) + (uint64_t{1} << 39) + 1};
  CHECK_EQ(evaluate(Op::Cast, DType::F32, std::array{just_above_a_tie}).to_double(), 0x1p63 + 0x1p40);
}

}  // namespace
}  // namespace thor
