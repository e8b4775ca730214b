#include "cuda/schedule/section.h"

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
      const LoopId loop = axes[k].loop;
      if (const Dim count = length_of(axes[k]); !axis_lengths_.contains(loop))
        axis_lengths_.insert({loop, {parameters.integer(count, index_dtype), {parameters, count, index_dtype}}});
      const auto& [length, divisor] = axis_lengths_.at(loop);
      item = divisor.divide(builder, item);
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

Value SectionEvaluator::divide(ExprId quotient, Value dividend) {
  const auto known = divisors_.try_emplace(quotient, parameters, exprs[quotient].number, index_dtype).first;
  return known->second.divide(builder, dividend);
}

}  // namespace thor::cuda
