#include "cuda/expressions.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace thor::cuda {
namespace {

using kernel::Opcode;

constexpr std::string_view kTypeNames =
    R"(using i8 = signed char; using i16 = short; using i32 = int; using i64 = long long;
using u8 = unsigned char; using u16 = unsigned short; using u32 = unsigned; using u64 = unsigned long long;
using f8e4m3 = u8; using f8e5m2 = u8; using f16 = u16; using bf16 = u16; using f32 = float; using f64 = double;
)";

struct Helper {
  std::string_view name;
  std::string_view definition;
};

constexpr auto kHelpers = std::to_array<Helper>({
    {"widen_f16", R"(__device__ __forceinline__ f32 widen_f16(f16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
)"},
    {"narrow_f16", R"(__device__ __forceinline__ f16 narrow_f16(f32 x) {
  f16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
)"},
    // The host may look at any moment, so one thread claims the record, fills it in, and only then marks it failed.
    {"record_fault", R"(__device__ __forceinline__ void record_fault(i64* status, i64 index, i64 extent) {
  if (atomicCAS((u64*)status, 0ull, ~0ull) != 0) return;
  status[1] = index;
  status[2] = extent;
  __threadfence_system();
  *(volatile i64*)status = 1;
}
)"},
});

template <typename Number, typename Style>
std::string digits(Number number, Style style) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number, style).ptr};
}

template <typename Float>
std::string float_literal(Float number, Scalar value) {
  if (!std::isnormal(number) && number != 0) {
    const DType bits = unsigned_dtype(sizeof number);
    return reinterpret(literal({bits, value.bits}), bits, value.dtype);
  }
  const std::string text =
      format("0x{}{}", digits(std::abs(number), std::chars_format::hex), value.dtype == DType::F32 ? "f" : "");
  return std::signbit(number) ? format("(-{})", text) : text;
}

/// The unsigned type in which C++ computes `dtype`'s wrapping arithmetic without promoting it to a signed one.
std::string wrapping_type(DType dtype) { return size_of(dtype) == 8 ? "u64" : "u32"; }

std::string arithmetic(DType dtype, const std::string& a, std::string_view symbol, const std::string& b) {
  if (is_float(dtype)) return format("{} {} {}", a, symbol, b);
  const std::string wide = wrapping_type(dtype);
  return format("{}({}({}) {} {}({}))", dtype, wide, a, symbol, wide, b);
}

std::string math_call(std::string_view name, DType dtype, std::span<const std::string> operands) {
  ensure(dtype == DType::F32 || dtype == DType::F64, "CUDA's mathematical functions take float32 or float64");
  return format("{}{}({})", name, dtype == DType::F32 ? "f" : "", join(operands));
}

std::string multiply_high(DType dtype, const std::string& a, const std::string& b) {
  const DType bits = unsigned_dtype(size_of(dtype));
  if (size_of(dtype) < 4)
    return format("{}(u32({}({})) * u32({}({})) >> {})", dtype, bits, a, bits, b, 8 * size_of(dtype));
  return format("{}({}({}, {}))", dtype, size_of(dtype) == 8 ? "__umul64hi" : "__umulhi", a, b);
}

std::string convert(const std::string& operand, DType from, DType to) {
  if (from == DType::F16 && to == DType::F32) return format("widen_f16({})", operand);
  if (from == DType::F32 && to == DType::F16) return format("narrow_f16({})", operand);
  ensure(!is_narrow_float(from) && !is_narrow_float(to),
         "the only conversions of narrow floats are between float16 and float32");
  if (is_float(from) && is_integer(to)) {
    // A C++ cast is undefined out of range; these saturate.
    const std::string_view target = to == DType::U64   ? "ull"
                                    : to == DType::I64 ? "ll"
                                    : to == DType::U32 ? "uint"
                                                       : "int";
    return format("{}(__{}2{}_rz({}))", to, from == DType::F32 ? "float" : "double", target, operand);
  }
  return format("{}({})", to, operand);
}

std::string exchange(std::string_view function, DType dtype, const std::string& value, const std::string& lane) {
  if (size_of(dtype) >= 4) return format("{}(0xffffffffu, {}, {})", function, value, lane);
  return format("{}({}(0xffffffffu, i32({}), {}))", dtype, function, value, lane);
}

}  // namespace

std::string type_name(DType dtype) { return to_string(dtype); }
std::string storage_name(DType dtype) { return type_name(dtype == DType::Bool ? DType::U8 : dtype); }

DType unsigned_dtype(int bytes) {
  return bytes == 1 ? DType::U8 : bytes == 2 ? DType::U16 : bytes == 4 ? DType::U32 : DType::U64;
}

std::string literal(Scalar value) {
  switch (value.dtype) {
    case DType::Bool: return value.bits ? "true" : "false";
    case DType::F32: return float_literal(std::bit_cast<float>(static_cast<uint32_t>(value.bits)), value);
    case DType::F64: return float_literal(std::bit_cast<double>(value.bits), value);
    default: break;
  }
  if (!is_signed(value.dtype) || value.to_int() == std::numeric_limits<int64_t>::min()) {
    return format("{}(0x{}u)", value.dtype, digits(value.bits, 16));
  }
  if (value.dtype == DType::I32 && value.to_int() >= 0) return to_string(value.to_int());
  return format("{}({})", value.dtype, value.to_int());
}

std::string reinterpret(const std::string& operand, DType from, DType to) {
  if (from == to) return operand;
  if (from == DType::F32) return format("{}(__float_as_uint({}))", to, operand);
  if (from == DType::F64) return format("{}(__double_as_longlong({}))", to, operand);
  if (to == DType::F32) return format("__uint_as_float({})", operand);
  if (to == DType::F64) return format("__longlong_as_double({})", operand);
  return format("{}({})", to, operand);
}

std::string expression(const kernel::Instruction& instruction, DType operand_dtype,
                       std::span<const std::string> operands) {
  const DType dtype = instruction.type.dtype;
  const std::string& a = operands.front();
  const std::string& b = operands[operands.size() > 1 ? 1 : 0];
  const auto negated = [&] { return is_float(dtype) ? "-" + a : arithmetic(dtype, "0", "-", a); };
  switch (instruction.opcode) {
    case Opcode::Add: return arithmetic(dtype, a, "+", b);
    case Opcode::Sub: return arithmetic(dtype, a, "-", b);
    case Opcode::Mul: return arithmetic(dtype, a, "*", b);
    case Opcode::Div: return format("{} / {}", a, b);
    case Opcode::Rem: return format("{} % {}", a, b);
    case Opcode::MulHigh: return multiply_high(dtype, a, b);
    case Opcode::Neg: return negated();
    case Opcode::Abs:
      if (is_float(dtype)) return math_call("fabs", dtype, operands);
      return is_signed(dtype) ? format("{} < 0 ? {} : {}", a, negated(), a) : a;
    case Opcode::Min: return format("{} < {} ? {} : {}", a, b, a, b);
    case Opcode::Max: return format("{} > {} ? {} : {}", a, b, a, b);
    case Opcode::Fma: return math_call("fma", dtype, operands);
    case Opcode::Sqrt: return math_call("sqrt", dtype, operands);
    case Opcode::Floor: return math_call("floor", dtype, operands);
    case Opcode::Ceil: return math_call("ceil", dtype, operands);
    case Opcode::Trunc: return math_call("trunc", dtype, operands);
    case Opcode::Round: return math_call("rint", dtype, operands);
    case Opcode::And: return format("{} & {}", a, b);
    case Opcode::Or: return format("{} | {}", a, b);
    case Opcode::Xor: return format("{} ^ {}", a, b);
    case Opcode::Not: return (dtype == DType::Bool ? "!" : "~") + a;
    case Opcode::Shl: return arithmetic(dtype, a, "<<", b);
    case Opcode::Shr: return format("{} >> {}", a, b);
    case Opcode::Eq: return format("{} == {}", a, b);
    case Opcode::Ne: return format("{} != {}", a, b);
    case Opcode::Lt: return format("{} < {}", a, b);
    case Opcode::Le: return format("{} <= {}", a, b);
    case Opcode::Select: return format("{} ? {} : {}", a, b, operands[2]);
    case Opcode::Convert: return convert(a, operand_dtype, dtype);
    case Opcode::Bitcast: return reinterpret(a, operand_dtype, dtype);
    case Opcode::Library: return math_call(info(static_cast<Op>(instruction.immediates[0])).name, dtype, operands);
    case Opcode::WarpXor: return exchange("__shfl_xor_sync", dtype, a, b);
    case Opcode::WarpUp: return exchange("__shfl_up_sync", dtype, a, b);
    case Opcode::WarpIndex: return exchange("__shfl_sync", dtype, a, b);
    default: throw InternalError("opcode {} is not an expression", static_cast<int>(instruction.opcode));
  }
}

std::string prelude_for(std::string_view code) {
  std::string prelude(kTypeNames);
  for (const Helper& helper : kHelpers) {
    if (code.find(helper.name) != std::string_view::npos) prelude += format("\n{}", helper.definition);
  }
  return prelude;
}

}  // namespace thor::cuda
