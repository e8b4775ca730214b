#include "kernel/elementwise.h"

#include <cmath>
#include <vector>

#include "ir/float_format.h"
#include "kernel/math/cast.h"
#include "kernel/math/division.h"
#include "kernel/math/elementary.h"
#include "kernel/math/integer.h"
#include "support/error.h"

namespace thor::kernel {
namespace math {
namespace {

Expr compare(Op op, Expr a, Expr b) {
  switch (op) {
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    default: throw InternalError("{} is not defined for {}", op, a.dtype());
  }
}

Expr on_bools(Op op, Expr a, Expr b) {
  switch (op) {
    case Op::And:
    case Op::Minimum: return a & b;
    case Op::Or:
    case Op::Maximum: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return ~a;
    default: return compare(op, a, b);
  }
}

Expr on_integers(Op op, Expr a, Expr b) {
  switch (op) {
    case Op::Negative: return -a;
    case Op::Abs: return abs(a);
    case Op::Sign: return is_signed(a.dtype()) ? max(min(a, 1), -1) : min(a, 1);
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::FloorDivide: return divide_flooring(a, b).quotient;
    case Op::Remainder: return divide_flooring(a, b).remainder;
    case Op::Fmod: return divide_truncating(a, b).remainder;
    case Op::Pow: return integer_power(a, b);
    case Op::Maximum: return max(a, b);
    case Op::Minimum: return min(a, b);
    case Op::ShiftLeft: return shift_left(a, b);
    case Op::ShiftRight: return shift_right(a, b);
    case Op::Threefry: return threefry(a, b);
    default: return on_bools(op, a, b);
  }
}

/// `Min` or `Max`, but NaN if either is. Of two zeros it gives `b`, as NumPy does.
Expr extreme(Opcode opcode, Expr a, Expr b) {
  if (const std::optional<Scalar> bound = b.constant(); bound && std::abs(bound->to_double()) > 0)
    return apply(opcode, b, a);
  return select(is_nan(a), a, apply(opcode, a, b));
}

/// `a + b`, fused with a product on either side under `fast_math`.
Expr add(Expr a, Expr b, bool subtract) {
  if (a.features().fast_math && a.features().fma) {
    const Instruction& left = a.builder().definition(a.value());
    const Instruction& right = a.builder().definition(b.value());
    if (left.opcode == Opcode::Mul)
      return mul_add(a.with(left.operands[0]), a.with(left.operands[1]), subtract ? -b : b);
    if (right.opcode == Opcode::Mul) {
      const Expr factor = a.with(right.operands[1]);
      return mul_add(a.with(right.operands[0]), subtract ? -factor : factor, a);
    }
  }
  return subtract ? a - b : a + b;
}

/// The functions that CUDA also has within 4 ULP.
Expr elementary(Op op, Expr a, Expr b) {
  // But its hypot may round a length just under the largest number up to infinity.
  if (a.features().gpu && op != Op::Hypot) return info(op).arity == 1 ? library(op, {a}) : library(op, {a, b});
  switch (op) {
    case Op::Rsqrt: return rsqrt(a);
    case Op::Exp: return exp(a);
    case Op::Exp2: return exp2(a);
    case Op::Expm1: return expm1(a);
    case Op::Log: return log(a);
    case Op::Log2: return log2(a);
    case Op::Log10: return log10(a);
    case Op::Log1p: return log1p(a);
    case Op::Sin: return sin(a);
    case Op::Cos: return cos(a);
    case Op::Tan: return tan(a);
    case Op::Asin: return asin(a);
    case Op::Acos: return acos(a);
    case Op::Atan: return atan(a);
    case Op::Sinh: return sinh(a);
    case Op::Cosh: return cosh(a);
    case Op::Tanh: return tanh(a);
    case Op::Asinh: return asinh(a);
    case Op::Acosh: return acosh(a);
    case Op::Atanh: return atanh(a);
    case Op::Erf: return erf(a);
    case Op::Cbrt: return cbrt(a);
    case Op::Atan2: return atan2(a, b);
    case Op::Hypot: return hypot(a, b);
    default: throw InternalError("{} is not defined for {}", op, a.dtype());
  }
}

Expr on_floats(Op op, Expr a, Expr b) {
  switch (op) {
    case Op::Negative: return -a;
    case Op::Abs: return abs(a);
    case Op::Sign: return select(abs(a) > 0, copy_sign(1, a), abs(a));
    case Op::Add: return add(a, b, false);
    case Op::Subtract: return add(a, b, true);
    case Op::Multiply: return a * b;
    case Op::Divide: return divide(a, b);
    case Op::FloorDivide: return floor_divide(a, b);
    case Op::Remainder: return remainder(a, b);
    case Op::Fmod: return fmod(a, b);
    case Op::Pow: return pow(a, b);
    case Op::Maximum: return extreme(Opcode::Max, a, b);
    case Op::Minimum: return extreme(Opcode::Min, a, b);
    case Op::Floor: return floor(a);
    case Op::Ceil: return apply(Opcode::Ceil, a);
    case Op::Trunc: return trunc(a);
    case Op::Round: return round(a);
    case Op::IsNan: return is_nan(a);
    case Op::IsInf: return abs(a) == kInfinity;
    case Op::IsFinite: return abs(a) < kInfinity;
    case Op::Sqrt: return sqrt(a);
    case Op::Equal:
    case Op::NotEqual:
    case Op::Less:
    case Op::LessEqual: return compare(op, a, b);
    case Op::Sigmoid: return sigmoid(a);
    case Op::LogAddExp: return log_add_exp(a, b);
    case Op::Erfc: return erfc(a);
    case Op::Erfcx: return erfcx(a);
    case Op::ErfInv: return erfinv(a);
    case Op::ErfcInv: return erfcinv(a);
    case Op::Gamma: return gamma(a);
    case Op::LogGamma: return log_gamma(a);
    case Op::Digamma: return digamma(a);
    default: return elementary(op, a, b);
  }
}

/// Narrow floats are computed in float32.
Expr widened(Expr x) { return is_narrow_float(x.dtype()) ? cast(x, DType::F32) : x; }

Expr next_after(Expr from, Expr towards) {
  const Expr a = widened(from);
  const Expr b = widened(towards);
  const Expr stepped = select((a < b) == (a > 0), from.bits() + 1, from.bits() - 1);
  const Expr moved = select(a == 0, sign_bit(towards) | 1, stepped).as(from.dtype());
  const Expr tie = from.dtype() == DType::F16 ? from : towards;  // NumPy's float16 differs from C here.
  return select(is_nan(a) | is_nan(b), kNaN, select(a == b, tie, moved));
}

Expr on_narrow_floats(Op op, DType result, Expr a, Expr b) {
  if (op == Op::Negative) return (a.bits() ^ float_format(result).sign).as(result);
  if (op == Op::Abs) return (a.bits() & (float_format(result).sign - 1)).as(result);
  if (op == Op::Sign && result != DType::F16) return copy_sign(cast(on_floats(op, widened(a), a), result), a);
  // Of two float16 zeros, NumPy gives the first.
  if (result == DType::F16 && (op == Op::Maximum || op == Op::Minimum)) std::swap(a, b);
  const Expr first = widened(a);
  return cast(on_floats(op, first, widened(b)), result);
}

Expr expand(Op op, DType result, const std::vector<Expr>& operands) {
  const Expr a = operands.front();
  const Expr b = operands.back();
  switch (op) {
    case Op::Cast: return cast(a, result);
    case Op::Bitcast: return a.as(result);
    case Op::Where: return select(a, operands[1], b);
    case Op::CopySign: return copy_sign(a, b);
    case Op::SignBit: return is_negative(a);
    case Op::NextAfter: return next_after(a, b);
    default: break;
  }
  if (is_narrow_float(a.dtype())) return on_narrow_floats(op, result, a, b);
  if (is_float(a.dtype())) return on_floats(op, a, b);
  return is_integer(a.dtype()) ? on_integers(op, a, b) : on_bools(op, a, b);
}

}  // namespace
}  // namespace math

Value elementwise(Builder& builder, Op op, DType result, std::span<const Value> operands) {
  ensure(is_elementwise(op) && std::ssize(operands) == info(op).arity,
         "an elementwise operation has the wrong operands");
  std::vector<math::Expr> terms;
  int lanes = 1;
  for (const Value operand : operands) {
    lanes = std::max(lanes, builder.type(operand).lanes);
    // Whatever depends only on an operand that is the same in every lane is then computed once.
    const Value scalar = builder.uniform(operand);
    terms.emplace_back(builder, scalar ? scalar : operand);
  }
  return builder.splat(math::expand(op, result, terms).value(), lanes);
}

}  // namespace thor::kernel
