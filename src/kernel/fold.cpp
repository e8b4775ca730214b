#include "kernel/fold.h"

#include <algorithm>
#include <cmath>

namespace thor::kernel {
namespace {

Scalar truth(bool value) { return {DType::Bool, value ? 1U : 0U}; }
Scalar all_ones(DType dtype) { return Scalar::from_int(dtype, -1); }

Scalar converted(Scalar value, DType dtype) {
  if (is_float(value.dtype)) return Scalar::from_double(dtype, value.to_double());
  if (value.dtype == DType::U64 && dtype == DType::F32)
    return Scalar::from_double(dtype, static_cast<float>(value.bits));
  if (value.dtype == DType::U64 && dtype == DType::F64) return Scalar::from_double(dtype, value.to_double());
  return Scalar::from_int(dtype, value.to_int());
}

/// Float64 has enough digits that rounding its result again to float32 equals rounding once.
std::optional<Scalar> evaluate_floats(Opcode opcode, Scalar a, Scalar b) {
  const double x = a.to_double();
  const double y = b.to_double();
  const auto rounded = [&](double value) { return Scalar::from_double(a.dtype, value); };
  switch (opcode) {
    case Opcode::Add: return rounded(x + y);
    case Opcode::Sub: return rounded(x - y);
    case Opcode::Mul: return rounded(x * y);
    case Opcode::Div: return rounded(x / y);
    case Opcode::Neg: return rounded(-x);
    case Opcode::Abs: return rounded(std::abs(x));
    case Opcode::Floor: return rounded(std::floor(x));
    case Opcode::Trunc: return rounded(std::trunc(x));
    case Opcode::Min: return x < y ? a : b;
    case Opcode::Max: return x > y ? a : b;
    case Opcode::Eq: return truth(x == y);
    case Opcode::Ne: return truth(x != y);
    case Opcode::Lt: return truth(x < y);
    case Opcode::Le: return truth(x <= y);
    default: return std::nullopt;
  }
}

std::optional<Scalar> evaluate_integers(Opcode opcode, Scalar a, Scalar b) {
  const bool sign = is_signed(a.dtype);
  const bool less = sign ? a.to_int() < b.to_int() : a.bits < b.bits;
  const bool can_divide = b.to_int() > 0;
  const bool can_shift = b.bits < 8U * size_of(a.dtype);
  const auto wrapped = [&](uint64_t bits) { return Scalar::from_int(a.dtype, static_cast<int64_t>(bits)); };
  switch (opcode) {
    case Opcode::Add: return wrapped(a.bits + b.bits);
    case Opcode::Sub: return wrapped(a.bits - b.bits);
    case Opcode::Mul: return wrapped(a.bits * b.bits);
    case Opcode::Neg: return wrapped(0 - a.bits);
    case Opcode::Abs: return sign && a.to_int() < 0 ? wrapped(0 - a.bits) : a;
    case Opcode::Min: return less ? a : b;
    case Opcode::Max: return less ? b : a;
    case Opcode::And: return wrapped(a.bits & b.bits);
    case Opcode::Or: return wrapped(a.bits | b.bits);
    case Opcode::Xor: return wrapped(a.bits ^ b.bits);
    case Opcode::Not: return wrapped(a.bits ^ all_ones(a.dtype).bits);
    case Opcode::Eq: return truth(a == b);
    case Opcode::Ne: return truth(a != b);
    case Opcode::Lt: return truth(less);
    case Opcode::Le: return truth(less || a == b);
    default: break;
  }
  if (opcode == Opcode::Div && can_divide) return wrapped(sign ? a.to_int() / b.to_int() : a.bits / b.bits);
  if (opcode == Opcode::Rem && can_divide) return wrapped(sign ? a.to_int() % b.to_int() : a.bits % b.bits);
  if (opcode == Opcode::Shl && can_shift) return wrapped(a.bits << b.bits);
  if (opcode == Opcode::Shr && can_shift) return wrapped(sign ? a.to_int() >> b.bits : a.bits >> b.bits);
  return std::nullopt;
}

std::optional<Scalar> evaluate_constants(const Builder& builder, const Instruction& instruction) {
  const std::optional<Scalar> a = builder.constant_of(instruction.operands.front());
  const std::optional<Scalar> b = builder.constant_of(instruction.operands.back());
  if (!a || !b) return std::nullopt;
  if (instruction.opcode == Opcode::Convert) return converted(*a, instruction.type.dtype);
  if (instruction.opcode == Opcode::Bitcast) return Scalar{instruction.type.dtype, a->bits};
  return (is_float(a->dtype) ? evaluate_floats : evaluate_integers)(instruction.opcode, *a, *b);
}

/// `a op a` for integers and bools.
Value fold_repeated_operand(Builder& builder, const Instruction& instruction) {
  const auto filled = [&](int64_t value) {
    return builder.constant(Scalar::from_int(instruction.type.dtype, value), instruction.type.lanes);
  };
  switch (instruction.opcode) {
    case Opcode::Min:
    case Opcode::Max:
    case Opcode::And:
    case Opcode::Or: return instruction.operands[0];
    case Opcode::Sub:
    case Opcode::Xor:
    case Opcode::Ne:
    case Opcode::Lt: return filled(0);
    case Opcode::Eq:
    case Opcode::Le: return filled(1);
    default: return {};
  }
}

/// `a op constant` for integers and bools.
Value fold_constant_operand(Builder& builder, const Instruction& instruction, Scalar constant) {
  const Opcode opcode = instruction.opcode;
  const Value a = instruction.operands[0];
  const Value b = instruction.operands[1];
  const bool zero = constant.bits == 0;
  const bool one = constant.bits == 1;
  const bool ones = constant == all_ones(constant.dtype);

  const Instruction& inner = builder.definition(a);
  if ((opcode == Opcode::Add || opcode == Opcode::Mul) && inner.opcode == opcode &&
      builder.constant_of(inner.operands[1]))
    return builder.apply(opcode, {inner.operands[0], builder.apply(opcode, {inner.operands[1], b})});

  switch (opcode) {
    case Opcode::Sub: return builder.add(a, builder.apply(Opcode::Neg, {b}));
    case Opcode::Add:
    case Opcode::Xor:
    case Opcode::Shl:
    case Opcode::Shr: return zero ? a : Value{};
    case Opcode::Mul: return one ? a : zero ? b : Value{};
    case Opcode::Div: return one ? a : Value{};
    case Opcode::Rem: return one ? builder.sub(b, b) : Value{};
    case Opcode::And: return ones ? a : zero ? b : Value{};
    case Opcode::Or: return zero ? a : ones ? b : Value{};
    default: return {};
  }
}

Value fold_select(Builder& builder, Value condition, Value a, Value b) {
  if (const std::optional<Scalar> known = builder.constant_of(condition)) return known->bits != 0 ? a : b;
  if (a == b) return a;
  const Instruction& test = builder.definition(condition);
  return test.opcode == Opcode::Not ? builder.select(test.operands[0], b, a) : Value{};
}

Value fold_shuffle(Builder& builder, const Instruction& shuffle) {
  const Value a = shuffle.operands[0];
  const int64_t width = builder.type(a).lanes;
  std::vector<int64_t> lanes = shuffle.immediates;
  if (shuffle.operands.size() == 2) {
    const Value b = shuffle.operands[1];
    const auto from_b = std::ranges::count_if(lanes, [&](int64_t lane) { return lane >= width; });
    if (a != b && from_b != 0 && from_b != std::ssize(lanes)) return {};
    for (int64_t& lane : lanes) lane %= width;
    return builder.shuffle(from_b == 0 ? a : b, {}, std::move(lanes));
  }
  if (const Value scalar = builder.uniform(a)) return builder.splat(scalar, shuffle.type.lanes);
  const Instruction& source = builder.definition(a);
  if (source.opcode == Opcode::Ramp && lanes.size() == 1) return builder.integer(lanes[0], source.type.dtype);
  bool identity = std::ssize(lanes) == width;
  for (int64_t lane = 0; identity && lane < width; ++lane) identity = lanes[lane] == lane;
  return identity ? a : Value{};
}

/// Whether `to` holds every value of the integer or bool dtype `from`.
bool widens(DType from, DType to) {
  if (is_float(from) || !is_integer(to)) return false;
  return from == DType::Bool || (size_of(to) > size_of(from) && (is_signed(to) || is_unsigned(from)));
}

Value fold_unary(Builder& builder, const Instruction& instruction) {
  const Instruction& inner = builder.definition(instruction.operands[0]);
  if (inner.opcode != instruction.opcode) return {};
  const Value source = inner.operands[0];
  switch (instruction.opcode) {
    case Opcode::Neg:
    case Opcode::Not: return source;
    case Opcode::Abs: return instruction.operands[0];
    case Opcode::Bitcast:
      return builder.type(source).lanes == inner.type.lanes ? builder.bitcast(source, instruction.type.dtype) : Value{};
    case Opcode::Convert:
      return widens(builder.type(source).dtype, inner.type.dtype) ? builder.convert(source, instruction.type.dtype)
                                                                  : Value{};
    default: return {};
  }
}

}  // namespace

Value fold(Builder& builder, const Instruction& instruction) {
  const std::vector<Value>& operands = instruction.operands;
  if (instruction.opcode == Opcode::Select) return fold_select(builder, operands[0], operands[1], operands[2]);
  if (instruction.opcode == Opcode::Shuffle) return fold_shuffle(builder, instruction);
  if (instruction.opcode == Opcode::Patch)
    return builder.constant_of(operands[1]) == truth(false) ? operands[0] : Value{};
  if (const std::optional<Scalar> result = evaluate_constants(builder, instruction))
    return builder.constant(*result, instruction.type.lanes);
  if (operands.size() == 1) return fold_unary(builder, instruction);
  if (operands.size() != 2 || is_float(builder.type(operands[0]).dtype)) return {};
  if (operands[0] == operands[1]) return fold_repeated_operand(builder, instruction);
  const std::optional<Scalar> constant = builder.constant_of(operands[1]);
  return constant ? fold_constant_operand(builder, instruction, *constant) : Value{};
}

}  // namespace thor::kernel
