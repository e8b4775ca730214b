#include "kernel/builder.h"

#include <algorithm>

#include "harness.h"
#include "kernel/elementwise.h"
#include "support/error.h"

namespace thor::kernel {
namespace {

int64_t count(const Kernel& kernel, Opcode opcode) {
  return std::ranges::count(kernel.instructions, opcode, &Instruction::opcode);
}

}  // namespace

TEST(integer_identities_fold) {
  Builder b({});
  const Value i = b.parameter(0, DType::I64);
  CHECK(b.mul(b.integer(1), b.sub(b.add(b.integer(3), i), b.integer(3))) == i);
  CHECK(b.mul(i, b.integer(0)) == b.integer(0));
  CHECK(b.both(b.less(i, b.integer(9)), b.integer(1, DType::Bool)) == b.less(i, b.integer(9)));
  CHECK(b.add(b.integer(200, DType::U8), b.integer(200, DType::U8)) == b.integer(144, DType::U8));
  CHECK(b.apply(Opcode::Shr, {b.integer(-7, DType::I8), b.integer(1, DType::I8)}) == b.integer(-4, DType::I8));
}

TEST(identities_that_are_false_for_floats_or_narrow_integers_do_not_fold) {
  Builder b({});
  const Value x = b.parameter(0, DType::F32);
  const Value zero = b.integer(0, DType::F32);
  CHECK(b.add(x, zero) != x);
  CHECK(!b.constant_of(b.mul(x, zero)));
  CHECK(!b.constant_of(b.sub(x, x)));
  CHECK(!b.constant_of(b.apply(Opcode::Eq, {x, x})));
  CHECK(b.max(x, zero) != b.max(zero, x));
  const Value i = b.parameter(1, DType::I64);
  CHECK(b.convert(b.convert(i, DType::I32), DType::I64) != i);
}

TEST(arithmetic_on_splats_is_done_once_on_scalars) {
  Builder b({});
  const Value x = b.parameter(0, DType::F32);
  CHECK(b.mul(b.splat(x, 8), b.splat(x, 8)) == b.splat(b.mul(x, x), 8));
  CHECK(b.slice(b.splat(x, 8), 3, 1) == x);
}

TEST(pure_instructions_leave_loops_but_not_branches) {
  Builder b({});
  const Value out = b.buffer(0, DType::I32, kWritable);
  const Value n = b.parameter(1, DType::I32);
  b.loop(b.integer(0, DType::I32), n, b.integer(1), [&](Value i) {
    b.store(out, i, b.mul(n, n));
    b.when(b.less(i, n), [&] { b.store(out, n, b.add(b.mul(n, n), b.apply(Opcode::Neg, {n}))); });
  });
  const std::string text = to_string(b.finish("k", 2));
  CHECK(text.find("\n  %4 = mul %1, %1 : i32\n  %5 = for ") != std::string::npos);
  CHECK(text.find("    if %7 {\n      %9 = neg %1 : i32\n      %10 = add %4, %9 : i32\n") != std::string::npos);
}

TEST(only_loads_from_read_only_buffers_are_shared) {
  Builder b({});
  const Value at = b.integer(0);
  const Value input = b.buffer(0, DType::F32, kReadOnly);
  const Value output = b.buffer(1, DType::F32, kWritable);
  CHECK(b.load(input, at, 4) == b.load(input, at, 4));
  CHECK(b.load(output, at, 4) != b.load(output, at, 4));
  const Value variable = b.variable(at);
  CHECK(b.get(variable) != b.get(variable));
}

TEST(a_value_is_rebuilt_after_its_body_ends_and_never_leaks) {
  Builder b({});
  const Value n = b.parameter(0, DType::I64);
  Value inside;
  b.when(b.parameter(1, DType::Bool), [&] { inside = b.mul(n, n); });
  CHECK(b.mul(n, n) != inside);
  CHECK_THROWS(InternalError, "a body that has ended", b.add(inside, n));
}

TEST(finishing_drops_unread_variables_and_the_loops_that_fill_them) {
  Builder b({});
  const Value n = b.parameter(0, DType::I64);
  const Value read = b.variable(n);
  const Value unread = b.variable(n);
  for (const Value total : {read, unread})
    b.loop(b.integer(0), n, b.integer(1), [&](Value i) { b.set(total, b.add(b.get(total), i)); });
  b.store(b.buffer(1, DType::I64, kWritable), n, b.get(read));
  const Kernel kernel = b.finish("k", 2);
  CHECK_EQ(count(kernel, Opcode::For), 1);
  CHECK_EQ(count(kernel, Opcode::Set), 1);
}

TEST(a_cpu_loop_is_unrolled_by_the_builder) {
  for (const bool gpu : {false, true}) {
    Builder b({.gpu = gpu});
    const Value out = b.buffer(0, DType::I64, kWritable);
    b.loop(b.integer(0), b.integer(5), b.integer(2), [&](Value i) { b.store(out, i, i); }, true);
    CHECK_EQ(count(b.finish("k", 1), Opcode::Store), gpu ? 1 : 3);
  }
}

TEST(mismatched_operands_are_refused) {
  Builder b({});
  const Value half = b.parameter(0, DType::F16);
  CHECK_THROWS(InternalError, "add cannot take [i64, i32]", b.add(b.integer(1), b.integer(1, DType::I32)));
  CHECK_THROWS(InternalError, "mul cannot take [f16, f16]", b.mul(half, half));
  CHECK_THROWS(InternalError, "mixes i32x4 with 8 lanes", b.add(b.ramp({DType::I32, 4}), b.ramp({DType::I32, 8})));
}

TEST(a_function_with_a_slow_path_is_still_shared) {
  Builder b({.fma = true});
  const std::vector<Value> x{b.parameter(0, DType::F64)};
  CHECK(elementwise(b, Op::Sin, DType::F64, x) == elementwise(b, Op::Sin, DType::F64, x));
}

TEST(only_fast_math_fuses_a_product_with_a_sum) {
  for (const bool fast_math : {false, true}) {
    Builder b({.fma = true, .fast_math = fast_math});
    const Value x = b.parameter(0, DType::F32);
    const Value square = elementwise(b, Op::Multiply, DType::F32, std::vector{x, x});
    const Value sum = elementwise(b, Op::Subtract, DType::F32, std::vector{x, square});
    CHECK_EQ(b.definition(sum).opcode, fast_math ? Opcode::Fma : Opcode::Sub);
  }
}

}  // namespace thor::kernel
