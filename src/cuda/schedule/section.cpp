#include "cuda/schedule/section.h"

#include <bit>

#include "support/arithmetic.h"
#include "support/error.h"

namespace thor::cuda {

using namespace kernel;

SectionEvaluator::SectionEvaluator(const Section& section)
    : Evaluator(section.builder, section.parameters, section.nest,
                has_narrow_indices(section.nest) ? DType::I32 : DType::I64),
      accesses_(accesses_of(section.nest)),
      block_(to_index(section.block)) {}

std::vector<SectionEvaluator::Axis> SectionEvaluator::axes_of(const std::vector<LoopId>& rows, const Vectors& last) {
  std::vector<Axis> axes;
  axes.reserve(rows.size());
  for (const LoopId row : rows) axes.push_back({row, row == rows.back() ? last : Vectors{}});
  return axes;
}

Dim SectionEvaluator::length_of(const Axis& axis) const {
  return ceil_div(axis.vectors.span(exprs.extent(axis.loop)), axis.vectors.lanes);
}

Value SectionEvaluator::item_at(int per_block, Value place) {
  return builder.add(builder.mul(block_, integer(per_block)), to_index(place));
}

Value SectionEvaluator::exists(Value item, const std::vector<Axis>& axes) {
  if (!item_count_) {
    Dim count = 1;
    for (const Axis& axis : axes) count *= length_of(axis);
    item_count_ = parameters.integer(count, index_dtype);
  }
  return builder.less(item, item_count_);
}

std::vector<Value> SectionEvaluator::starts_of(Value item, const std::vector<Axis>& axes) {
  std::vector<Value> starts(axes.size());
  for (size_t k = axes.size(); k-- > 0;) {
    Value place = item;
    if (k > 0) {
      auto& [length, divisor] = axis_lengths_[axes[k].loop];
      if (!length) {
        const Dim count = length_of(axes[k]);
        length = parameters.integer(count, index_dtype);
        divisor = make_divisor(count);
      }
      item = divide_by(divisor, item);
      place = builder.sub(place, builder.mul(item, length));
    }
    starts[k] = builder.mul(place, integer(axes[k].vectors.lanes));
  }
  return starts;
}

void SectionEvaluator::in_rows(Value item, const std::vector<Axis>& axes, Value active,
                               const std::function<void()>& body) {
  const std::vector<Value> starts = starts_of(item, axes);
  for (size_t k = 0; k < axes.size(); ++k) bind_vector({axes[k].loop}, axes[k].vectors, starts[k], {.active = active});
  body();
  for (size_t k = 0; k < axes.size(); ++k) unbind();
}

Value SectionEvaluator::bind_vector(const Range& range, const Vectors& vectors, Value start, Edges edges) {
  Binding binding{.loop = range.loop, .first = start, .lanes = vectors.lanes, .active = edges.active};
  if (vectors.anchor) {
    const Value early = builder.apply(Opcode::And, {first_offset(*vectors.anchor), integer(vectors.lanes - 1)});
    binding.first = builder.sub(start, early);
    if (edges.may_begin) binding.skipped = builder.sub(early, start);
  }
  const bool is_ragged = vectors.anchor || exprs.extent(range.loop) % vectors.lanes != 0 ||
                         (range.limit && known_factor(exprs, *range.limit, range.loop, {}) < vectors.lanes);
  if (is_ragged) binding.remaining = builder.sub(trip_count(range), binding.first);
  if (edges.may_end || vectors.anchor)
    binding.active = builder.both(binding.active, builder.less(binding.first, trip_count(range)));
  if (vectors.lanes > 1) vectors_ = vectors;
  bind(binding);
  return is_ragged ? active_lanes() : binding.active;
}

void SectionEvaluator::run_reduction(ExprId /*reduction*/) { throw InternalError("a map holds a reduction"); }
Value SectionEvaluator::step_scan(ExprId /*scan*/) { throw InternalError("a map holds a scan"); }

// With s = ceil(log2(d)) and m = floor(2^w * (2^s - d) / d) + 1, n / d is (high(m * n) + n) >> s (Granlund and
// Montgomery). The sum cannot overflow, since n is below 2^(w - 1).
SectionEvaluator::Divisor SectionEvaluator::make_divisor(Dim divisor) {
  const DType bits = index_dtype == DType::I32 ? DType::U32 : DType::U64;
  const auto wide = static_cast<uint64_t>(divisor);
  const auto shift = static_cast<int>(std::bit_width(wide - 1));
  const __uint128_t excess = (__uint128_t{1} << shift) - wide;
  const auto multiplier = static_cast<uint64_t>((excess << (8 * size_of(bits))) / wide + 1);
  return {parameters.scalar({bits, multiplier}), parameters.integer(shift, bits)};
}

Value SectionEvaluator::divide_by(const Divisor& divisor, Value dividend) {
  const Value bits = builder.bitcast(to_index(dividend), builder.type(divisor.multiplier).dtype);
  const Value sum = builder.add(builder.apply(Opcode::MulHigh, {bits, divisor.multiplier}), bits);
  return builder.bitcast(builder.apply(Opcode::Shr, {sum, divisor.shift}), index_dtype);
}

Value SectionEvaluator::divide(ExprId quotient, Value dividend) {
  Divisor& divisor = divisors_[quotient];
  if (!divisor.multiplier) divisor = make_divisor(exprs[quotient].number);
  return divide_by(divisor, dividend);
}

}  // namespace thor::cuda
