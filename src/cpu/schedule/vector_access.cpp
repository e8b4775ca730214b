#include "cpu/schedule/vector_access.h"

#include <algorithm>
#include <functional>

namespace thor::cpu {
namespace {

using kernel::Expr;
using kernel::Store;

std::vector<int64_t> lane_map(int lanes, const std::function<int(int)>& source_of) {
  std::vector<int64_t> map(lanes);
  for (int lane = 0; lane < lanes; ++lane) map[lane] = source_of(lane);
  return map;
}

bool is_loaded(const kernel::Expressions& exprs, const Expr& like, Dim distance) {
  Expr wanted = like;
  wanted.index.offset += distance;
  for (ExprId id = 0; id < exprs.size(); ++id)
    if (exprs[id] == wanted) return true;
  return false;
}

/// The stores that fill the `stride - 1` elements after `first`, and `first`; empty unless all are there.
StoreGroup fields_from(const Store& first, const StoreGroup& stores, Dim stride) {
  StoreGroup fields;
  for (Dim k = 0; k < stride; ++k) {
    const auto field = std::ranges::find_if(
        stores, [&](const Store* other) { return other->memory == first.memory && other->index == first.index + k; });
    if (field == stores.end()) return {};
    fields.push_back(*field);
  }
  return fields;
}

}  // namespace

VectorAccess::VectorAccess(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, bool streams)
    : Evaluator(builder, parameters, nest, DType::I64), streams_(parameters.integer(streams ? 1 : 0, DType::Bool)) {}

Value VectorAccess::load(ExprId id) {
  const Expr& expr = exprs[id];
  const Dim stride = expr.operands.empty() ? lane_stride(expr.index).value_or(0) : 0;
  if (stride == -1) return load_reversed(expr);
  if (stride > 1 && stride <= kLongestShuffledStride) return load_strided(expr, static_cast<int>(stride));
  return Evaluator::load(id);
}

Value VectorAccess::load_reversed(const Expr& expr) {
  const int last = lanes() - 1;
  const auto reverse = [&](Value vector) {
    return builder.shuffle(vector, {}, lane_map(lanes(), [&](int lane) { return last - lane; }));
  };
  const Value mask = active_lanes() ? reverse(active_lanes()) : Value{};
  const Value start = builder.sub(first_offset(expr.index), builder.integer(last));
  return reverse(builder.load(parameters.buffer(expr.memory, expr.dtype), start, lanes(), mask));
}

Value VectorAccess::load_strided(const Expr& expr, int stride) {
  // Neighbours that together read every element share one wide load, which is then wholly in bounds.
  int before = 0;
  int after = 0;
  while (before + 1 < stride && is_loaded(exprs, expr, -before - 1)) ++before;
  while (before + after + 1 < stride && is_loaded(exprs, expr, after + 1)) ++after;
  const int span = stride * lanes();
  Value mask = active_lanes(stride);
  if (const int gap = stride - 1 - before - after; gap > 0) {
    const Value active = vector_binding()->remaining;
    const Value count = active ? builder.min(active, builder.integer(lanes())) : builder.integer(lanes());
    const Value end = builder.sub(builder.mul(count, builder.integer(stride)), builder.integer(gap));
    mask = builder.less(builder.ramp({DType::I32, span}), builder.convert(end, DType::I32));
  }
  const Value buffer = parameters.buffer(expr.memory, expr.dtype);
  const Value wide = builder.load(buffer, first_offset(expr.index + -before), span, mask);
  return builder.shuffle(wide, {}, lane_map(lanes(), [&](int lane) { return lane * stride + before; }));
}

void VectorAccess::store_all(const StoreGroup& stores) {
  for (const Store* target : stores) value(target->value);
  StoreGroup pending = stores;
  std::ranges::stable_sort(pending, {}, [](const Store* target) { return target->index.offset; });
  while (!pending.empty()) {
    const Store& target = *pending[0];
    const Dim stride = lane_stride(target.index).value_or(0);
    StoreGroup done = stride <= kLongestShuffledStride ? fields_from(target, pending, stride) : StoreGroup{};
    if (done.empty()) {
      store(target, value(target.value));
      done = {&target};
    } else {
      store_interleaved(done);
    }
    for (const Store* field : done) std::erase(pending, field);
  }
}

void VectorAccess::store_interleaved(const StoreGroup& fields) {
  const auto width = static_cast<int>(fields.size());
  const auto field = [&](int k) { return builder.splat(value(fields[std::min(k, width - 1)]->value), lanes()); };
  if (width == 1) return store_contiguous(*fields[0], field(0), 1);
  const auto pair = [&](int k) {
    const Value first = field(k);
    return builder.shuffle(first, field(k + 1), lane_map(2 * lanes(), std::identity()));
  };
  const Value low = pair(0);
  const auto source_of = [&](int lane) { return lane % width * lanes() + lane / width; };
  store_contiguous(*fields[0],
                   builder.shuffle(low, width > 2 ? pair(2) : Value{}, lane_map(width * lanes(), source_of)), width);
}

void VectorAccess::store_contiguous(const Store& target, Value elements, int width) {
  const Value buffer = parameters.buffer(target.memory, builder.type(elements).dtype);
  const Value offset = first_offset(target.index);
  const Value mask = active_lanes(width);
  if (mask) return builder.store(buffer, offset, elements, mask);
  builder.stream(buffer, offset, elements, streams_);
}

}  // namespace thor::cpu
