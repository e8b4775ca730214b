#include "cpu/llvm_emitter/arithmetic.h"

#include "support/error.h"

namespace thor::cpu::llvm {
namespace {

using kernel::Opcode;
using kernel::Type;

std::string_view by_kind(DType dtype, std::string_view floats, std::string_view signed_integers,
                         std::string_view others) {
  return is_float(dtype) ? floats : is_signed(dtype) ? signed_integers : others;
}

Operand convert(Writer& out, const Operand& value, DType from, Type to) {
  const std::string type = type_name(to);
  const std::string half = vector_of("half", to.lanes);
  if (from == DType::BF16 || to.dtype == DType::BF16) throw InternalError("a CPU has no bfloat16 conversion");
  if (from == DType::F16) return out.cast("fpext", out.cast("bitcast", value, half), type);
  if (to.dtype == DType::F16) return out.cast("bitcast", out.cast("fptrunc", value, half), type);
  if (to.dtype == DType::Bool)
    return out.value(type, "{} {}, zeroinitializer", is_float(from) ? "fcmp une" : "icmp ne", value);
  const bool narrows = from != DType::Bool && size_of(to.dtype) < size_of(from);
  if (is_float(to.dtype))
    return out.cast(by_kind(from, narrows ? "fptrunc" : "fpext", "sitofp", "uitofp"), value, type);
  // Out of range, LLVM's result is poison until it is frozen.
  if (is_float(from))
    return out.value(type, "freeze {}", out.cast(is_signed(to.dtype) ? "fptosi" : "fptoui", value, type));
  return out.cast(narrows ? "trunc" : is_signed(from) ? "sext" : "zext", value, type);
}

Operand multiply_high(Writer& out, const Operand& a, const Operand& b, Type type) {
  const int bits = 8 * size_of(type.dtype);
  const std::string element = format("i{}", 2 * bits);
  const std::string wide = vector_of(element, type.lanes);
  const Operand left = out.cast("zext", a, wide);
  const Operand product = out.value(wide, "mul {}, {}", left, out.cast("zext", b, wide).name);
  const std::string shift = type.lanes == 1 ? thor::to_string(bits) : format("splat ({} {})", element, bits);
  return out.cast("trunc", out.value(wide, "lshr {}, {}", product, shift), a.type);
}

std::string libm_name(Op op, DType dtype) {
  if (op != Op::Fmod && op != Op::Pow && (op < Op::Exp || op == Op::Sigmoid || op == Op::LogAddExp))
    throw InternalError("the C library has no {}", op);
  return format("{}{}", op, dtype == DType::F32 ? "f" : "");
}

/// `value`, with the library's answer in the lanes of `mask`.
Operand call_lanes(Writer& out, Op op, Type type, const Operand& value, const Operand& mask,
                   std::span<const Operand> operands) {
  const std::string element = type_name({type.dtype});
  const std::string function = libm_name(op, type.dtype);
  if (type.lanes == 1) return out.call(element, function, {operands.begin(), operands.end()});
  const Operand result = out.spill(0, value, type);
  std::vector<Operand> slots;
  for (const Operand& operand : operands) slots.push_back(out.spill(slots.size() + 1, operand, type));
  out.for_each_lane(mask, type.lanes, [&](const Operand& lane) {
    std::vector<Operand> arguments;
    for (const Operand& slot : slots) arguments.push_back(out.load(element, out.element(slot, element, lane), 4));
    const Operand answer = out.call(element, function, arguments);
    out.store(answer, out.element(result, element, lane), 4);
  });
  return out.load(value.type, result, 16);
}

}  // namespace

Operand emit_arithmetic(Writer& out, const kernel::Instruction& instruction, DType from,
                        const std::vector<Operand>& operands) {
  const Type type = instruction.type;
  const std::string result = type_name(type);
  const Operand& a = operands.front();
  const Operand& b = operands.back();
  const auto binary = [&](std::string_view name) { return out.value(result, "{} {}, {}", name, a, b.name); };
  const auto intrinsic = [&](std::string_view name) {
    return out.call(result, format("llvm.{}.{}", name, mangled(type)), operands);
  };
  const auto pick_first_if = [&](std::string_view comparison) {
    const Operand test = out.value(type_name({DType::Bool, type.lanes}), "{} {}, {}", comparison, a, b.name);
    return out.value(result, "select {}, {}, {}", test, a, b);
  };
  switch (instruction.opcode) {
    case Opcode::Add: return binary(is_float(from) ? "fadd" : "add");
    case Opcode::Sub: return binary(is_float(from) ? "fsub" : "sub");
    case Opcode::Mul: return binary(is_float(from) ? "fmul" : "mul");
    case Opcode::Div: return binary(by_kind(from, "fdiv", "sdiv", "udiv"));
    case Opcode::Rem: return binary(is_signed(from) ? "srem" : "urem");
    case Opcode::MulHigh: return multiply_high(out, a, b, type);
    case Opcode::Neg:
      return is_float(from) ? out.value(result, "fneg {}", a)
                            : out.value(result, "sub {} zeroinitializer, {}", result, a.name);
    case Opcode::Abs:
      if (is_signed(from)) return out.call(result, "llvm.abs." + mangled(type), {a, {"i1", "false"}});
      return is_float(from) ? intrinsic("fabs") : a;
    case Opcode::Min: return is_float(from) ? pick_first_if("fcmp olt") : intrinsic(is_signed(from) ? "smin" : "umin");
    case Opcode::Max: return is_float(from) ? pick_first_if("fcmp ogt") : intrinsic(is_signed(from) ? "smax" : "umax");
    case Opcode::Fma: return intrinsic("fma");
    case Opcode::Sqrt: return intrinsic("sqrt");
    case Opcode::Floor: return intrinsic("floor");
    case Opcode::Ceil: return intrinsic("ceil");
    case Opcode::Trunc: return intrinsic("trunc");
    case Opcode::Round: return intrinsic("roundeven");
    case Opcode::And: return binary("and");
    case Opcode::Or: return binary("or");
    case Opcode::Xor: return binary("xor");
    case Opcode::Not: return out.value(result, "xor {}, {}", a, constant(Scalar::from_int(from, -1), type.lanes).name);
    case Opcode::Shl: return binary("shl");
    case Opcode::Shr: return binary(is_signed(from) ? "ashr" : "lshr");
    case Opcode::Eq: return binary(is_float(from) ? "fcmp oeq" : "icmp eq");
    case Opcode::Ne: return binary(is_float(from) ? "fcmp une" : "icmp ne");
    case Opcode::Lt: return binary(by_kind(from, "fcmp olt", "icmp slt", "icmp ult"));
    case Opcode::Le: return binary(by_kind(from, "fcmp ole", "icmp sle", "icmp ule"));
    case Opcode::Select: return out.value(result, "select {}", join(operands));
    case Opcode::Convert: return convert(out, a, from, type);
    case Opcode::Bitcast: return out.cast("bitcast", a, result);
    default: throw InternalError("{} is not arithmetic", instruction.opcode);
  }
}

Operand emit_library(Writer& out, const kernel::Instruction& instruction, const std::vector<Operand>& operands) {
  const auto op = static_cast<Op>(instruction.immediates[0]);
  const Type type = instruction.type;
  if (instruction.opcode == Opcode::Library)
    return call_lanes(out, op, type, operands[0], constant({DType::Bool, 1}, type.lanes), operands);
  return out.choose(
      out.any(operands[1], type.lanes),
      [&] { return call_lanes(out, op, type, operands[0], operands[1], std::span(operands).subspan(2)); },
      [&] { return operands[0]; }, Odds::Rare);
}

}  // namespace thor::cpu::llvm
