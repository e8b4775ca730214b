#include "cuda/emitter.h"

#include <cstdlib>
#include <limits>

#include "cuda/binary.h"
#include "cuda/expressions.h"
#include "harness.h"
#include "kernel/builder.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

using namespace kernel;

bool has(const std::string& text, std::string_view fragment) { return text.find(fragment) != std::string::npos; }

/// Copies `lanes` elements from the buffer in the last slot to the one in the first.
std::string copy(DType dtype, int lanes, int alignment, int slots = 2) {
  Builder builder({.gpu = true});
  const Value offset = builder.special(Opcode::ThreadId);
  const Value elements = builder.load(builder.buffer(slots - 1, dtype, kReadOnly), offset, lanes, {}, alignment);
  builder.store(builder.buffer(0, dtype, kWritable), offset, elements, {}, alignment);
  return emit_cuda(builder.finish("copy", slots));
}

TEST(float_literals_keep_every_bit) {
  for (const double number : {0.1234567890123456, 1e-300, std::numeric_limits<double>::max()})
    CHECK_EQ(std::strtod(literal(Scalar::from_double(DType::F64, number)).c_str(), nullptr), number);
  CHECK_EQ(literal(Scalar::from_double(DType::F32, 0.1)), "0x1.99999ap-4f");
  CHECK_EQ(literal(Scalar::from_double(DType::F32, -0.0)), "(-0x0p+0f)");
  CHECK_EQ(literal({DType::F32, 1}), "__uint_as_float(u32(0x1u))");
  CHECK_EQ(literal(Scalar::lowest(DType::F32)), "__uint_as_float(u32(0xff800000u))");
}

TEST(the_lowest_integers_are_valid_literals) {
  CHECK_EQ(literal(Scalar::lowest(DType::I8)), "i8(-128)");
  CHECK_EQ(literal(Scalar::lowest(DType::I64)), "i64(0x8000000000000000u)");
}

TEST(integer_arithmetic_is_unsigned_so_that_it_wraps) {
  const std::vector<std::string> operands{"a", "b"};
  CHECK_EQ(expression({Opcode::Add, {DType::I64}}, DType::I64, operands), "i64(u64(a) + u64(b))");
  // C++ would promote these to a signed int.
  CHECK_EQ(expression({Opcode::Mul, {DType::U16}}, DType::U16, operands), "u16(u32(a) * u32(b))");
}

TEST(an_access_is_no_wider_than_its_alignment) {
  CHECK(has(copy(DType::F32, 4, 16), "float4"));
  CHECK(has(copy(DType::F32, 4, 8), "float2"));
  CHECK(!has(copy(DType::F32, 4, 8), "float4"));
  CHECK(!has(copy(DType::F32, 4, 4), "packet"));
  CHECK(has(copy(DType::F16, 8, 16), "uint4"));
}

TEST(parameters_beyond_4096_bytes_come_from_a_table) {
  CHECK(has(copy(DType::F32, 1, 4, 512), "const char* __restrict__ p511)"));
  CHECK(has(copy(DType::F32, 1, 4, 513), "copy(const u64* __restrict__ parameters)"));
  CHECK(has(copy(DType::F32, 1, 4, 513), "parameters[512]"));
}

TEST(a_binary_survives_serialization_and_a_short_one_is_refused) {
  const Binary binary{.cubin = std::string("a\0b", 3), .ptx = "text"};
  const std::string bytes = serialize(binary);
  CHECK_EQ(deserialize(bytes).cubin, binary.cubin);
  CHECK_EQ(deserialize(bytes).ptx, binary.ptx);
  CHECK_THROWS(InternalError, "cut short", deserialize(bytes.substr(0, 9)));
}

}  // namespace
}  // namespace thor::cuda
