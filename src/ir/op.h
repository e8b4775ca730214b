#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "ir/dtype.h"
#include "ir/scalar.h"

namespace thor {

/// The structural operations, which `Graph` describes, then the elementwise ones, which mean what NumPy's do.
// clang-format off
enum class Op : uint8_t {
  Input, Constant, Iota, View, Reshape, Concat, Update, Gather, Scatter, Reduce, Scan, Sort, Contract, Attention,
  LogSumExp, Transient, Chain, Convolve, Branch, Loop, Host, Result, ToPairs, FromPairs,
  Cast, Bitcast, Where, Negative, Abs, Sign,
  Add, Subtract, Multiply, Divide, FloorDivide, Remainder, Fmod, Pow, Maximum, Minimum,
  CopySign, NextAfter, Floor, Ceil, Trunc, Round,
  And, Or, Xor, Not, ShiftLeft, ShiftRight, Threefry,
  Equal, NotEqual, Less, LessEqual, IsNan, IsInf, IsFinite, SignBit,
  Sqrt, Rsqrt, Exp, Exp2, Expm1, Log, Log2, Log10, Log1p,
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
  Erf, Sigmoid, Atan2, Hypot, LogAddExp,
  Cbrt, Erfc, Erfcx, ErfInv, ErfcInv, Gamma, LogGamma, Digamma,
};
// clang-format on

/// A set of `DTypeKind`s.
using KindSet = unsigned;
constexpr KindSet kind_set(DTypeKind kind) { return 1U << static_cast<unsigned>(kind); }
inline constexpr KindSet kFloats = kind_set(DTypeKind::Float);
inline constexpr KindSet kIntegers = kind_set(DTypeKind::Signed) | kind_set(DTypeKind::Unsigned);
inline constexpr KindSet kNumbers = kFloats | kIntegers;
inline constexpr KindSet kBits = kIntegers | kind_set(DTypeKind::Bool);
inline constexpr KindSet kAny = kFloats | kBits;

/// The operands of an elementwise operation share one dtype, except for the condition of `where`.
enum class ResultRule : uint8_t { Same, Bool, Given };

struct OpInfo {
  Op op;
  std::string_view name;
  int arity = 0;  ///< Zero for structural operations.
  KindSet accepts = kAny;
  ResultRule result = ResultRule::Given;
  int cost = 0;  ///< Roughly, in additions.
};

/// Indexed by `Op`.
inline constexpr auto kOps = std::to_array<OpInfo>({
    {Op::Input, "input"},
    {Op::Constant, "constant"},
    {Op::Iota, "iota"},
    {Op::View, "view"},
    {Op::Reshape, "reshape"},
    {Op::Concat, "concat"},
    {Op::Update, "update"},
    {Op::Gather, "gather"},
    {Op::Scatter, "scatter"},
    {Op::Reduce, "reduce"},
    {Op::Scan, "scan"},
    {Op::Sort, "sort"},
    {Op::Contract, "contract"},
    {Op::Attention, "attention"},
    {Op::LogSumExp, "log_sum_exp"},
    {Op::Transient, "transient"},
    {Op::Chain, "chain"},
    {Op::Convolve, "convolve"},
    {Op::Branch, "branch"},
    {Op::Loop, "loop"},
    {Op::Host, "host"},
    {Op::Result, "result"},
    {Op::ToPairs, "to_pairs"},
    {Op::FromPairs, "from_pairs"},
    {Op::Cast, "astype", 1, kAny, ResultRule::Given, 1},
    {Op::Bitcast, "bitcast", 1, kNumbers, ResultRule::Given, 0},
    {Op::Where, "where", 3, kAny, ResultRule::Same, 1},
    {Op::Negative, "negative", 1, kNumbers, ResultRule::Same, 1},
    {Op::Abs, "abs", 1, kNumbers, ResultRule::Same, 1},
    {Op::Sign, "sign", 1, kNumbers, ResultRule::Same, 3},
    {Op::Add, "add", 2, kNumbers, ResultRule::Same, 1},
    {Op::Subtract, "subtract", 2, kNumbers, ResultRule::Same, 1},
    {Op::Multiply, "multiply", 2, kNumbers, ResultRule::Same, 1},
    {Op::Divide, "divide", 2, kFloats, ResultRule::Same, 8},
    {Op::FloorDivide, "floor_divide", 2, kNumbers, ResultRule::Same, 40},
    {Op::Remainder, "remainder", 2, kNumbers, ResultRule::Same, 40},
    {Op::Fmod, "fmod", 2, kNumbers, ResultRule::Same, 40},
    {Op::Pow, "pow", 2, kNumbers, ResultRule::Same, 60},
    {Op::Maximum, "maximum", 2, kAny, ResultRule::Same, 2},
    {Op::Minimum, "minimum", 2, kAny, ResultRule::Same, 2},
    {Op::CopySign, "copysign", 2, kFloats, ResultRule::Same, 1},
    {Op::NextAfter, "nextafter", 2, kFloats, ResultRule::Same, 10},
    {Op::Floor, "floor", 1, kFloats, ResultRule::Same, 2},
    {Op::Ceil, "ceil", 1, kFloats, ResultRule::Same, 2},
    {Op::Trunc, "trunc", 1, kFloats, ResultRule::Same, 2},
    {Op::Round, "round", 1, kFloats, ResultRule::Same, 2},
    {Op::And, "bitwise_and", 2, kBits, ResultRule::Same, 1},
    {Op::Or, "bitwise_or", 2, kBits, ResultRule::Same, 1},
    {Op::Xor, "bitwise_xor", 2, kBits, ResultRule::Same, 1},
    {Op::Not, "bitwise_invert", 1, kBits, ResultRule::Same, 1},
    {Op::ShiftLeft, "bitwise_left_shift", 2, kIntegers, ResultRule::Same, 2},
    {Op::ShiftRight, "bitwise_right_shift", 2, kIntegers, ResultRule::Same, 2},
    {Op::Threefry, "threefry", 2, kind_set(DTypeKind::Unsigned), ResultRule::Same, 76},
    {Op::Equal, "equal", 2, kAny, ResultRule::Bool, 1},
    {Op::NotEqual, "not_equal", 2, kAny, ResultRule::Bool, 1},
    {Op::Less, "less", 2, kAny, ResultRule::Bool, 1},
    {Op::LessEqual, "less_equal", 2, kAny, ResultRule::Bool, 1},
    {Op::IsNan, "isnan", 1, kFloats, ResultRule::Bool, 1},
    {Op::IsInf, "isinf", 1, kFloats, ResultRule::Bool, 2},
    {Op::IsFinite, "isfinite", 1, kFloats, ResultRule::Bool, 2},
    {Op::SignBit, "signbit", 1, kFloats, ResultRule::Bool, 1},
    {Op::Sqrt, "sqrt", 1, kFloats, ResultRule::Same, 12},
    {Op::Rsqrt, "rsqrt", 1, kFloats, ResultRule::Same, 20},
    {Op::Exp, "exp", 1, kFloats, ResultRule::Same, 14},
    {Op::Exp2, "exp2", 1, kFloats, ResultRule::Same, 12},
    {Op::Expm1, "expm1", 1, kFloats, ResultRule::Same, 20},
    {Op::Log, "log", 1, kFloats, ResultRule::Same, 22},
    {Op::Log2, "log2", 1, kFloats, ResultRule::Same, 22},
    {Op::Log10, "log10", 1, kFloats, ResultRule::Same, 22},
    {Op::Log1p, "log1p", 1, kFloats, ResultRule::Same, 28},
    {Op::Sin, "sin", 1, kFloats, ResultRule::Same, 24},
    {Op::Cos, "cos", 1, kFloats, ResultRule::Same, 24},
    {Op::Tan, "tan", 1, kFloats, ResultRule::Same, 36},
    {Op::Asin, "asin", 1, kFloats, ResultRule::Same, 32},
    {Op::Acos, "acos", 1, kFloats, ResultRule::Same, 32},
    {Op::Atan, "atan", 1, kFloats, ResultRule::Same, 32},
    {Op::Sinh, "sinh", 1, kFloats, ResultRule::Same, 32},
    {Op::Cosh, "cosh", 1, kFloats, ResultRule::Same, 26},
    {Op::Tanh, "tanh", 1, kFloats, ResultRule::Same, 28},
    {Op::Asinh, "asinh", 1, kFloats, ResultRule::Same, 50},
    {Op::Acosh, "acosh", 1, kFloats, ResultRule::Same, 50},
    {Op::Atanh, "atanh", 1, kFloats, ResultRule::Same, 40},
    {Op::Erf, "erf", 1, kFloats, ResultRule::Same, 30},
    {Op::Sigmoid, "sigmoid", 1, kFloats, ResultRule::Same, 24},
    {Op::Atan2, "atan2", 2, kFloats, ResultRule::Same, 44},
    {Op::Hypot, "hypot", 2, kFloats, ResultRule::Same, 24},
    {Op::LogAddExp, "logaddexp", 2, kFloats, ResultRule::Same, 48},
    {Op::Cbrt, "cbrt", 1, kFloats, ResultRule::Same, 40},
    {Op::Erfc, "erfc", 1, kFloats, ResultRule::Same, 48},
    {Op::Erfcx, "erfcx", 1, kFloats, ResultRule::Same, 48},
    {Op::ErfInv, "erfinv", 1, kFloats, ResultRule::Same, 60},
    {Op::ErfcInv, "erfcinv", 1, kFloats, ResultRule::Same, 70},
    {Op::Gamma, "gamma", 1, kFloats, ResultRule::Same, 120},
    {Op::LogGamma, "gammaln", 1, kFloats, ResultRule::Same, 100},
    {Op::Digamma, "digamma", 1, kFloats, ResultRule::Same, 100},
});

constexpr const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }
constexpr bool is_elementwise(Op op) { return info(op).arity > 0; }
/// These run other programs, and their values are read through `Result` nodes.
constexpr bool is_call(Op op) { return op == Op::Branch || op == Op::Loop || op == Op::Host; }
inline std::string to_string(Op op) { return std::string(info(op).name); }

/// The dtype in which products of `dtype` are summed.
constexpr DType accumulator_of(DType dtype) { return is_float(dtype) && size_of(dtype) < 4 ? DType::F32 : dtype; }

/// `Max` and `Min` keep a NaN, and on bools are `any` and `all`. `ArgMax` and `ArgMin` give the first NaN, or else the
/// first extreme.
enum class Reduction : uint8_t { Sum, Prod, Max, Min, ArgMax, ArgMin };

constexpr bool finds_position(Reduction kind) { return kind == Reduction::ArgMax || kind == Reduction::ArgMin; }
Op combiner(Reduction kind);  ///< The elementwise operation that merges two values.
Scalar identity(Reduction kind, DType dtype);
std::string to_string(Reduction kind);

}  // namespace thor
