#include "ir/evaluate.h"

#include <cmath>
#include <numbers>
#include <type_traits>

#include "ir/special_functions.h"
#include "ir/threefry.h"
#include "support/error.h"

namespace thor {
namespace {

Scalar truth(bool value) { return {DType::Bool, value ? 1U : 0U}; }

Scalar cast(Scalar value, DType dtype) {
  if (value.dtype == dtype) return value;
  if (is_float(value.dtype)) return Scalar::from_double(dtype, value.to_double());
  if (!is_float(dtype) || is_signed(value.dtype) || value.to_int() >= 0) return Scalar::from_int(dtype, value.to_int());
  // Half of a large uint64 fits an int64. The last bit stays, to break ties.
  const auto half = static_cast<int64_t>((value.bits >> 1) | (value.bits & 1));
  return Scalar::from_double(dtype, 2 * Scalar::from_int(dtype, half).to_double());
}

template <typename T>
struct Division {
  T quotient;
  T remainder;
};

// Integers and bools. `T` is `int64_t` or `uint64_t`; results wrap, and the caller narrows them.

template <typename T>
Division<T> divide_towards_zero(T x, T y) {
  if (y == 0) return {0, 0};
  if (std::is_signed_v<T> && y == T(-1)) return {static_cast<T>(-static_cast<uint64_t>(x)), 0};
  return {x / y, x % y};
}

template <std::integral T>
Division<T> divide_downwards(T x, T y) {
  const auto [quotient, remainder] = divide_towards_zero(x, y);
  if (remainder != 0 && (remainder < 0) != (y < 0)) return {quotient - 1, remainder + y};
  return {quotient, remainder};
}

/// A negative exponent gives the exact power rounded towards zero.
template <typename T>
uint64_t integer_power(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != T(-1)) return 0;
  uint64_t power = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, square *= square)
    if ((rest & 1) != 0) power *= square;
  return power;
}

template <typename T>
uint64_t integer_result(Op op, T x, T y) {
  const auto a = static_cast<uint64_t>(x);
  const auto b = static_cast<uint64_t>(y);
  switch (op) {
    case Op::Negative: return -a;
    case Op::Abs: return x < 0 ? -a : a;
    case Op::Sign: return (x > 0) - (x < 0);
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::FloorDivide: return divide_downwards(x, y).quotient;
    case Op::Remainder: return divide_downwards(x, y).remainder;
    case Op::Fmod: return divide_towards_zero(x, y).remainder;
    case Op::Pow: return integer_power(x, y);
    case Op::Maximum: return x > y ? a : b;
    case Op::Minimum: return x < y ? a : b;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return ~a;
    // A negative count is a huge one: every bit is shifted out.
    case Op::ShiftLeft: return b < 64 ? a << b : 0;
    case Op::ShiftRight: return b < 64 ? x >> b : x >> 63 >> 1;
    case Op::Equal: return x == y;
    case Op::NotEqual: return x != y;
    case Op::Less: return x < y;
    case Op::LessEqual: return x <= y;
    default: throw InternalError("{} is not defined for integers", op);
  }
}

// Floats. `T` is `float`, which also serves the halves, or `double`.

/// The quotient is the one that goes with the exact remainder, so it may differ from `floor(x / y)`.
template <std::floating_point T>
Division<T> divide_downwards(T x, T y) {
  T remainder = std::fmod(x, y);
  if (y == 0) return {x / y, remainder};
  T quotient = (x - remainder) / y;
  if (remainder != 0 && (remainder < 0) != (y < 0)) {
    remainder += y;
    quotient -= 1;
  }
  const T below = std::floor(quotient);
  const T nearest = quotient - below > T(0.5) ? below + 1 : below;
  return {quotient == 0 ? std::copysign(T(0), x / y) : nearest, remainder == 0 ? std::copysign(T(0), y) : remainder};
}

template <typename T>
T log_add_exp(T x, T y) {
  if (x == y) return x + std::numbers::ln2_v<T>;  // Equal infinities have no difference.
  return (x > y ? x : y) + std::log1p(std::exp(-std::abs(x - y)));
}

/// `Wide` has more digits than the result, which is therefore almost always the correctly rounded one.
template <typename Wide>
Wide elementary_function(Op op, Wide x, Wide y) {
  switch (op) {
    case Op::Pow: return std::pow(x, y);
    case Op::Rsqrt: return 1 / std::sqrt(x);
    case Op::Exp: return std::exp(x);
    case Op::Exp2: return std::exp2(x);
    case Op::Expm1: return std::expm1(x);
    case Op::Log: return std::log(x);
    case Op::Log2: return std::log2(x);
    case Op::Log10: return std::log10(x);
    case Op::Log1p: return std::log1p(x);
    case Op::Sin: return std::sin(x);
    case Op::Cos: return std::cos(x);
    case Op::Tan: return std::tan(x);
    case Op::Asin: return std::asin(x);
    case Op::Acos: return std::acos(x);
    case Op::Atan: return std::atan(x);
    case Op::Sinh: return std::sinh(x);
    case Op::Cosh: return std::cosh(x);
    case Op::Tanh: return std::tanh(x);
    case Op::Asinh: return std::asinh(x);
    case Op::Acosh: return std::acosh(x);
    case Op::Atanh: return std::atanh(x);
    case Op::Erf: return std::erf(x);
    case Op::Sigmoid: return 1 / (1 + std::exp(-x));
    case Op::Atan2: return std::atan2(x, y);
    case Op::Hypot: return std::hypot(x, y);
    case Op::LogAddExp: return log_add_exp(x, y);
    case Op::Cbrt: return std::cbrt(x);
    case Op::Erfc: return std::erfc(x);
    default: return static_cast<Wide>(special_function(op, x));
  }
}

/// Predicates give zero or one.
template <typename T>
T float_result(Op op, T x, T y) {
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  switch (op) {
    case Op::Negative: return -x;
    case Op::Abs: return std::abs(x);
    case Op::Sign: return std::isnan(x) ? x : static_cast<T>((x > 0) - (x < 0));
    case Op::Add: return x + y;
    case Op::Subtract: return x - y;
    case Op::Multiply: return x * y;
    case Op::Divide: return x / y;
    case Op::FloorDivide: return divide_downwards(x, y).quotient;
    case Op::Remainder: return divide_downwards(x, y).remainder;
    case Op::Fmod: return std::fmod(x, y);
    case Op::Maximum: return x > y || std::isnan(x) ? x : y;
    case Op::Minimum: return x < y || std::isnan(x) ? x : y;
    case Op::CopySign: return std::copysign(x, y);
    case Op::Floor: return std::floor(x);
    case Op::Ceil: return std::ceil(x);
    case Op::Trunc: return std::trunc(x);
    case Op::Round: return std::rint(x);
    case Op::Sqrt: return std::sqrt(x);
    case Op::Equal: return x == y;
    case Op::NotEqual: return x != y;
    case Op::Less: return x < y;
    case Op::LessEqual: return x <= y;
    case Op::IsNan: return std::isnan(x);
    case Op::IsInf: return std::isinf(x);
    case Op::IsFinite: return std::isfinite(x);
    case Op::SignBit: return std::signbit(x);
    default: return static_cast<T>(elementary_function<Wide>(op, x, y));
  }
}

uint64_t threefry(uint64_t key, uint64_t counter) {
  const auto halves = [](uint64_t word) {
    return std::array{static_cast<uint32_t>(word), static_cast<uint32_t>(word >> 32)};
  };
  const auto [low, high] = threefry_2x32(halves(key), halves(counter));
  return low | (uint64_t{high} << 32);
}

/// Steps in the operands' own dtype: a step in float32 would round back to the same half.
Scalar next_after(Scalar from, Scalar towards) {
  const double x = from.to_double();
  const double y = towards.to_double();
  if (std::isnan(x)) return from;
  if (std::isnan(y) || x == y) return towards;
  if (x == 0) return {from.dtype, Scalar::from_double(from.dtype, std::copysign(0.0, y)).bits + 1};
  return {from.dtype, (x < y) == (x > 0) ? from.bits + 1 : from.bits - 1};
}

}  // namespace

Scalar evaluate(Op op, DType result, std::span<const Scalar> operands) {
  ensure(is_elementwise(op) && std::ssize(operands) == info(op).arity, "evaluate takes an elementwise operation");
  const Scalar x = operands.front();
  const Scalar y = operands.back();
  if (op == Op::Cast) return cast(x, result);
  if (op == Op::Bitcast) return {result, x.bits};
  if (op == Op::Threefry) return {result, threefry(x.bits, y.bits)};
  if (op == Op::Where) return x.bits != 0 ? operands[1] : y;
  if (op == Op::NextAfter) return next_after(x, y);
  // ml_dtypes keeps the sign of a zero, which NumPy drops.
  if (op == Op::Sign && is_narrow_float(x.dtype) && x.dtype != DType::F16 && x.to_double() == 0) return x;
  if (op == Op::Not && x.dtype == DType::Bool) return truth(x.bits == 0);

  if (x.dtype == DType::F64) return Scalar::from_double(result, float_result(op, x.to_double(), y.to_double()));
  if (is_float(x.dtype))
    return Scalar::from_double(result,
                               float_result(op, static_cast<float>(x.to_double()), static_cast<float>(y.to_double())));
  const uint64_t bits =
      is_signed(x.dtype) ? integer_result(op, x.to_int(), y.to_int()) : integer_result(op, x.bits, y.bits);
  return Scalar::from_int(result, static_cast<int64_t>(bits));
}

}  // namespace thor
