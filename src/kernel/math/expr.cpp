#include "kernel/math/expr.h"

#include "support/error.h"

namespace thor::kernel::math {
namespace {

Expr first_expr(std::initializer_list<Term> terms) {
  for (const Term& term : terms)
    if (term.expr()) return *term.expr();
  throw InternalError("a formula has only literals, and so no dtype");
}

std::vector<Value> values(std::initializer_list<Expr> operands) {
  std::vector<Value> result;
  for (const Expr operand : operands) result.push_back(operand.value());
  return result;
}

uint64_t sign_mask(Expr x) { return uint64_t{1} << (x.width() - 1); }

}  // namespace

Expr apply(Opcode opcode, Expr x) { return x.with(x.builder().apply(opcode, {x.value()})); }

Expr apply(Opcode opcode, const Term& a, const Term& b) {
  const Expr x = first_expr({a, b});
  return x.with(x.builder().apply(opcode, values({a.like(x), b.like(x)})));
}

Expr select(Expr condition, const Term& a, const Term& b) {
  const Expr x = first_expr({a, b});
  return x.with(x.builder().apply(Opcode::Select, values({condition, a.like(x), b.like(x)})));
}

Expr mul_add(const Term& a, const Term& b, const Term& c) {
  const Expr x = first_expr({a, b, c});
  const std::vector<Value> operands = values({a.like(x), b.like(x), c.like(x)});
  return x.with(x.builder().mul_add(operands[0], operands[1], operands[2]));
}

Expr sign_bit(Expr x) { return x.bits() & sign_mask(x); }
Expr is_negative(Expr x) { return x.signed_bits() < 0; }

Expr copy_sign(const Term& magnitude, Expr sign) {
  return ((magnitude.like(sign).bits() & (sign_mask(sign) - 1)) | sign_bit(sign)).as(sign.dtype());
}

Expr flip_sign(Expr x, Expr sign_bit) { return (x.bits() ^ sign_bit).as(x.dtype()); }

Expr library(Op op, std::initializer_list<Expr> operands) {
  const Expr x = *operands.begin();
  return x.with(x.builder().library(op, values(operands)));
}

Expr patch(Expr value, Expr rare, Op op, std::initializer_list<Expr> operands) {
  return value.with(value.builder().patch(value.value(), rare.value(), op, values(operands)));
}

Expr native(Native instruction, std::initializer_list<Expr> operands) {
  const Expr x = *operands.begin();
  return x.with(x.builder().native(instruction, values(operands)));
}

}  // namespace thor::kernel::math
