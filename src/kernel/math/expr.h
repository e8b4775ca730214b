#pragma once

#include <concepts>
#include <cstdint>
#include <limits>

#include "kernel/builder.h"

/// Formulas over kernel values. Each operator builds one instruction, and a literal takes the other operand's dtype.
namespace thor::kernel::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// The integer dtype that is as wide as `dtype`.
constexpr DType signed_like(DType dtype) {
  return size_of(dtype) == 1   ? DType::I8
         : size_of(dtype) == 2 ? DType::I16
         : size_of(dtype) == 4 ? DType::I32
                               : DType::I64;
}
constexpr DType unsigned_like(DType dtype) {
  return size_of(dtype) == 1   ? DType::U8
         : size_of(dtype) == 2 ? DType::U16
         : size_of(dtype) == 4 ? DType::U32
                               : DType::U64;
}

class Expr {
 public:
  Expr(Builder& builder, Value value) : builder_(&builder), value_(value) {}

  Builder& builder() const { return *builder_; }
  Value value() const { return value_; }
  const Features& features() const { return builder_->features(); }
  DType dtype() const { return builder_->type(value_).dtype; }
  int lanes() const { return builder_->type(value_).lanes; }
  int width() const { return 8 * size_of(dtype()); }
  bool single() const { return dtype() == DType::F32; }
  std::optional<Scalar> constant() const { return builder_->constant_of(value_); }

  Expr with(Value value) const { return {*builder_, value}; }
  Expr literal(double number) const { return with(builder_->constant(Scalar::from_double(dtype(), number))); }
  Expr literal(std::integral auto number) const {
    return with(builder_->integer(static_cast<int64_t>(number), dtype()));
  }
  Expr to(DType dtype) const { return with(builder_->convert(value_, dtype)); }
  Expr as(DType dtype) const { return with(builder_->bitcast(value_, dtype)); }
  Expr bits() const { return as(unsigned_like(dtype())); }
  Expr signed_bits() const { return as(signed_like(dtype())); }

 private:
  Builder* builder_;
  Value value_;
};

/// An `Expr`, or a literal that is waiting for a dtype.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Term(Expr expr) : expr_(expr) {}
  Term(double number) : real_(number) {}
  Term(std::integral auto number) : integer_(static_cast<int64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  const std::optional<Expr>& expr() const { return expr_; }
  Expr like(Expr other) const { return expr_ ? *expr_ : integer_ ? other.literal(*integer_) : other.literal(real_); }

 private:
  std::optional<Expr> expr_;
  std::optional<int64_t> integer_;
  double real_ = 0;
};

Expr apply(Opcode opcode, Expr x);
Expr apply(Opcode opcode, const Term& a, const Term& b);  ///< One of them must be an `Expr`.

inline Expr operator-(Expr x) { return apply(Opcode::Neg, x); }
inline Expr operator~(Expr x) { return apply(Opcode::Not, x); }
inline Expr operator+(const Term& a, const Term& b) { return apply(Opcode::Add, a, b); }
inline Expr operator-(const Term& a, const Term& b) { return apply(Opcode::Sub, a, b); }
inline Expr operator*(const Term& a, const Term& b) { return apply(Opcode::Mul, a, b); }
inline Expr operator/(const Term& a, const Term& b) { return apply(Opcode::Div, a, b); }
inline Expr operator&(const Term& a, const Term& b) { return apply(Opcode::And, a, b); }
inline Expr operator|(const Term& a, const Term& b) { return apply(Opcode::Or, a, b); }
inline Expr operator^(const Term& a, const Term& b) { return apply(Opcode::Xor, a, b); }
inline Expr operator<<(const Term& a, const Term& b) { return apply(Opcode::Shl, a, b); }
inline Expr operator>>(const Term& a, const Term& b) { return apply(Opcode::Shr, a, b); }
inline Expr operator==(const Term& a, const Term& b) { return apply(Opcode::Eq, a, b); }
inline Expr operator!=(const Term& a, const Term& b) { return apply(Opcode::Ne, a, b); }
inline Expr operator<(const Term& a, const Term& b) { return apply(Opcode::Lt, a, b); }
inline Expr operator<=(const Term& a, const Term& b) { return apply(Opcode::Le, a, b); }
inline Expr operator>(const Term& a, const Term& b) { return apply(Opcode::Lt, b, a); }
inline Expr operator>=(const Term& a, const Term& b) { return apply(Opcode::Le, b, a); }

/// These give `b` if either is NaN, so `min(limit, x)` keeps a NaN and `min(x, limit)` drops it.
inline Expr min(const Term& a, const Term& b) { return apply(Opcode::Min, a, b); }
inline Expr max(const Term& a, const Term& b) { return apply(Opcode::Max, a, b); }
inline Expr abs(Expr x) { return apply(Opcode::Abs, x); }
inline Expr sqrt(Expr x) { return apply(Opcode::Sqrt, x); }
inline Expr floor(Expr x) { return apply(Opcode::Floor, x); }
inline Expr trunc(Expr x) { return apply(Opcode::Trunc, x); }
inline Expr round(Expr x) { return apply(Opcode::Round, x); }
inline Expr is_nan(Expr x) { return apply(Opcode::Ne, x, x); }
inline Expr any(Expr condition) { return condition.with(condition.builder().any(condition.value())); }

Expr select(Expr condition, const Term& a, const Term& b);
Expr mul_add(const Term& a, const Term& b, const Term& c);  ///< Fused if the target can.

Expr sign_bit(Expr x);     ///< The bits of the float `x`, with all but the sign cleared.
Expr is_negative(Expr x);  ///< Whether the sign bit is set.
Expr copy_sign(const Term& magnitude, Expr sign);
Expr flip_sign(Expr x, Expr sign_bit);

Expr library(Op op, std::initializer_list<Expr> operands);
Expr patch(Expr value, Expr rare, Op op, std::initializer_list<Expr> operands);
Expr native(Native instruction, std::initializer_list<Expr> operands);

}  // namespace thor::kernel::math
