#include "nest/accumulator.h"

#include <array>

#include "kernel/elementwise.h"

namespace thor::kernel {
namespace {

Value operate(Builder& builder, Op op, DType result, Value a, Value b) {
  return elementwise(builder, op, result, std::array{a, b});
}

/// Whether `challenger` beats `holder` outright. A NaN beats everything but another NaN.
Value beats(Builder& builder, Reduction reduction, Value challenger, Value holder) {
  const bool greatest = reduction == Reduction::ArgMax;
  const Value no_better =
      operate(builder, Op::LessEqual, DType::Bool, greatest ? challenger : holder, greatest ? holder : challenger);
  const Value better = builder.apply(Opcode::Not, {no_better});
  if (!is_float(builder.type(holder).dtype)) return better;
  return builder.both(better, operate(builder, Op::Equal, DType::Bool, holder, holder));
}

Partial choose(Builder& builder, Value condition, Partial a, Partial b) {
  return {builder.select(condition, a.value, b.value), builder.select(condition, a.position, b.position)};
}

}  // namespace

Value add_term(Builder& builder, Value total, Value term) {
  const Instruction& product = builder.definition(term);
  const bool is_square = product.opcode == Opcode::Mul && product.operands[0] == product.operands[1];
  if (is_square && is_float(product.type.dtype))
    return builder.mul_add(product.operands[0], product.operands[0], total);
  return operate(builder, Op::Add, builder.type(total).dtype, total, term);
}

Partial merge(Builder& builder, Reduction reduction, Partial a, Partial b) {
  if (!finds_position(reduction))
    return {operate(builder, combiner(reduction), builder.type(a.value).dtype, a.value, b.value)};
  const Value b_holds = builder.apply(Opcode::Not, {beats(builder, reduction, a.value, b.value)});
  const Value b_is_first = builder.both(b_holds, builder.less(b.position, a.position));
  return choose(builder, builder.apply(Opcode::Or, {beats(builder, reduction, b.value, a.value), b_is_first}), b, a);
}

Partial fold(Builder& builder, Reduction reduction, Partial partial, int lanes) {
  for (int half = builder.type(partial.value).lanes / 2; half >= lanes; half /= 2) {
    const auto part = [&](int first) {
      return Partial{builder.slice(partial.value, first, half),
                     partial.position ? builder.slice(partial.position, first, half) : Value{}};
    };
    const Partial low = part(0);
    partial = merge(builder, reduction, low, part(half));
  }
  return partial;
}

Accumulator::Accumulator(Builder& builder, Reduction reduction, Type type, DType position_dtype)
    : builder_(builder), reduction_(reduction), type_(type) {
  variables_.value = builder.variable(builder.constant(identity(reduction, type.dtype), type.lanes));
  // If nothing ever beats the identity, every element equals it, and position zero is right.
  if (finds_position(reduction))
    variables_.position = builder.variable(builder.constant({position_dtype, 0}, type.lanes));
}

void Accumulator::add(Value element, Value position, Value mask) const {
  const Partial old = get();
  const Partial next{builder_.splat(element, type_.lanes), position};
  if (finds_position(reduction_)) {
    set(choose(builder_, builder_.both(beats(builder_, reduction_, next.value, old.value), mask), next, old));
    return;
  }
  const Value merged = reduction_ == Reduction::Sum ? add_term(builder_, old.value, next.value)
                                                    : merge(builder_, reduction_, old, next).value;
  set({mask ? builder_.select(mask, merged, old.value) : merged});
}

Partial Accumulator::get() const {
  return {builder_.get(variables_.value), variables_.position ? builder_.get(variables_.position) : Value{}};
}

void Accumulator::set(Partial partial) const {
  builder_.set(variables_.value, partial.value);
  if (variables_.position) builder_.set(variables_.position, partial.position);
}

CompensatedSum::CompensatedSum(Builder& builder, Type type)
    : builder_(builder),
      sum_(builder.variable(builder.constant({type.dtype, 0}, type.lanes))),
      error_(builder.variable(builder.constant({type.dtype, 0}, type.lanes))) {}

void CompensatedSum::add(Value term) const {
  // Knuth's two-sum.
  Builder& b = builder_;
  const Value old = b.get(sum_);
  const Value sum = b.add(old, term);
  const Value term_part = b.sub(sum, old);
  const Value lost_from_old = b.sub(old, b.sub(sum, term_part));
  const Value lost = b.add(lost_from_old, b.sub(term, term_part));
  b.set(sum_, sum);
  b.set(error_, b.add(b.get(error_), lost));
}

Value CompensatedSum::get() const {
  // An infinite sum makes the error NaN.
  const Value sum = builder_.get(sum_);
  const Value error = builder_.get(error_);
  const Value is_usable = builder_.apply(Opcode::Eq, {error, error});
  return builder_.select(is_usable, builder_.add(sum, error), sum);
}

Scalar scan_identity(Reduction reduction, DType dtype) {
  return reduction == Reduction::Sum ? Scalar::from_double(dtype, -0.0) : identity(reduction, dtype);
}

}  // namespace thor::kernel
