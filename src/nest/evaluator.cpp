#include "nest/evaluator.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "kernel/elementwise.h"
#include "nest/accumulator.h"
#include "support/error.h"

namespace thor::kernel {
namespace {

/// Accesses that follow each other this closely, as a stencil's or a record's do, share one offset parameter and differ
/// by literals. A wider gap stays a parameter, since a loop over columns changes it at each step.
constexpr Dim kNearby = 3;

template <typename Key, typename Make>
Value once(std::map<Key, Value>& known, const Key& key, Make make) {
  Value& value = known[key];
  if (!value) value = make();
  return value;
}

bool fits_32_bits(Bounds bounds) {
  return bounds.low >= std::numeric_limits<int32_t>::min() && bounds.high <= std::numeric_limits<int32_t>::max();
}

/// Whether `root` runs one of the `open` loops again, around a reduction that depends on that loop.
bool reopens_around_reduction(const Expressions& exprs, ExprId root, LoopSet open) {
  std::vector<LoopSet> of_reductions(root + 1);
  std::vector<bool> reopens(root + 1);
  for (ExprId id = 0; id <= root; ++id) {
    const Expr& expr = exprs[id];
    for (const ExprId dependency : expr.dependencies()) {
      of_reductions[id] |= of_reductions[dependency];
      reopens[id] = reopens[id] || reopens[dependency];
    }
    if (expr.kind != ExprKind::Reduce) continue;
    reopens[id] = reopens[id] || contains(of_reductions[id] & open, expr.range.loop);
    of_reductions[id] |= expr.loops;
  }
  return reopens[root];
}

}  // namespace

Evaluator::Evaluator(Builder& builder, Parameters& parameters, const Nest& nest, DType index_dtype)
    : builder(builder), parameters(parameters), nest(nest), exprs(nest.exprs), index_dtype(index_dtype) {}

Value Evaluator::value(ExprId id) {
  if (const Value* known = memo_.find(id, exprs[id].loops)) return *known;
  return memo_.remember(id, compute(id));
}

Value Evaluator::compute(ExprId id) {
  const Expr& expr = exprs[id];
  switch (expr.kind) {
    case ExprKind::Counter: return counter(expr.range.loop, index_dtype);
    case ExprKind::Quotient: return divide(id, offsets(expr.index));
    case ExprKind::Checked: return check(expr);
    case ExprKind::Position: return builder.convert(offsets(expr.index), DType::I64);
    case ExprKind::NonNegative: {
      const Value index = offsets(expr.index);
      return builder.apply(Opcode::Le, {builder.integer(0, builder.type(index).dtype), index});
    }
    case ExprKind::Literal: return builder.constant(expr.scalar());
    case ExprKind::Uniform: return once(numbers_, id, [&] { return parameters.scalar(expr.scalar()); });
    case ExprKind::Argument: return parameters.argument(expr.memory, expr.dtype);
    case ExprKind::Load: return load(id);
    case ExprKind::Elementwise: {
      std::vector<Value> operands;
      operands.reserve(expr.operands.size());
      for (const ExprId operand : expr.operands) operands.push_back(value(operand));
      if (expr.accumulates) return add_term(builder, operands[0], operands[1]);
      return elementwise(builder, expr.op, expr.dtype, operands);
    }
    case ExprKind::After: value(expr.operands[1]); return value(expr.operands[0]);
    case ExprKind::Reduce: run_reduction(id); return *memo_.find(id, expr.loops);
    case ExprKind::Scan: return step_scan(id);
  }
  throw InternalError("unknown kind of expression");
}

/// The explicit guard of `expr`, and the active lanes if it depends on the vector loop.
Value Evaluator::guard_of(const Expr& expr, size_t operand) {
  const Binding* vector = vector_binding();
  const Value given = operand < expr.operands.size() ? value(expr.operands[operand]) : Value{};
  const Value guard = builder.both(given, all_active(expr.loops));
  return builder.both(guard, vector != nullptr && contains(expr.loops, vector->loop) ? active_lanes() : Value{});
}

Value Evaluator::all_active(LoopSet loops) {
  Value all;
  for (const Binding& binding : bindings_)
    if (contains(loops, binding.loop) && &binding_of(binding.loop) == &binding) all = builder.both(all, binding.active);
  return all;
}

Value Evaluator::check(const Expr& expr) {
  const Value guard = guard_of(expr, 1);
  const Value given = value(expr.operands[0]);
  const Value size = parameters.integer(expr.number);
  const Value zero = builder.integer(0);
  const Value is_negative = builder.less(given, zero);
  const Value wrapped = builder.select(is_negative, builder.add(given, size), given);
  const Value unsigned_size = builder.bitcast(size, DType::U64);
  const Value is_bad = builder.apply(Opcode::Le, {unsigned_size, builder.bitcast(wrapped, DType::U64)});
  const Value failed = builder.both(is_bad, guard);
  builder.fault(parameters.status(), failed, builder.splat(given, builder.type(failed).lanes), size);
  return builder.convert(builder.select(is_bad, zero, wrapped), index_dtype);
}

Value Evaluator::divide(ExprId quotient, Value dividend) {
  return divide_by_reciprocal(dividend,
                              once(numbers_, quotient, [&] { return reciprocal_of(exprs[quotient].number); }));
}

Value Evaluator::reciprocal_of(Dim divisor) {
  return parameters.scalar(Scalar::from_double(DType::F64, 1 / static_cast<double>(divisor)));
}

Value Evaluator::divide_by_reciprocal(Value dividend, Value reciprocal) {
  // (n + 1/2) / d is never within rounding error of an integer.
  const Value half = builder.constant(Scalar::from_double(DType::F64, 0.5));
  const Value quotient = builder.mul(builder.add(builder.convert(dividend, DType::F64), half), reciprocal);
  return builder.convert(quotient, builder.type(dividend).dtype);
}

Value Evaluator::load(ExprId id) {
  const Expr& expr = exprs[id];
  const Value buffer = parameters.buffer(expr.memory, expr.dtype);
  const Value mask = guard_of(expr, 0);
  const std::optional<Dim> stride = lane_stride(expr.index);
  if (stride == 0) return builder.load(buffer, first_offset(expr.index), 1, mask ? builder.any(mask) : mask);
  if (stride == 1)
    return builder.load(buffer, first_offset(expr.index), lanes(), mask,
                        alignment(expr.memory, expr.dtype, expr.index));
  return builder.load(buffer, builder.splat(offsets(expr.index), lanes()), lanes(), mask);
}

void Evaluator::store(const Store& target, Value value) {
  const DType dtype = builder.type(value).dtype;
  const Value buffer = parameters.buffer(target.memory, dtype);
  const bool contiguous = lanes() == 1 || lane_stride(target.index) == 1;
  const Value place = contiguous ? first_offset(target.index) : builder.splat(offsets(target.index), lanes());
  const Value elements = builder.splat(value, lanes());
  builder.store(buffer, place, elements, builder.both(all_active(~LoopSet{0}), active_lanes()),
                contiguous ? alignment(target.memory, dtype, target.index) : 0);
}

void Evaluator::hoist(const std::vector<ExprId>& roots, LoopId loop, LoopSet deeper) {
  for (const ExprId id : contents(exprs, roots, only(loop), deeper).invariant)
    if (exprs[id].kind != ExprKind::Counter) value(id);
}

std::vector<ExprId> Evaluator::ready_siblings(ExprId reduction) const {
  const Expr& first = exprs[reduction];
  const auto is_ready = [&](const Expr& sibling) {
    std::vector<ExprId> pending = contents(exprs, sibling.operands, only(sibling.range.loop)).invariant;
    std::vector<bool> seen(exprs.size());
    while (!pending.empty()) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (seen[id] || is_known(id)) continue;
      if (exprs[id].kind == ExprKind::Reduce || exprs[id].kind == ExprKind::Scan) return false;
      seen[id] = true;
      for (const ExprId dependency : exprs[id].dependencies()) pending.push_back(dependency);
    }
    return true;
  };
  LoopSet open = 0;
  for (const Binding& binding : bindings_) open |= only(binding.loop);
  std::vector<ExprId> siblings{reduction};
  for (ExprId id = 0; id < exprs.size(); ++id) {
    const Expr& other = exprs[id];
    const bool alike = other.kind == ExprKind::Reduce && other.range == first.range && other.loops == first.loops;
    if (!alike || id == reduction || is_known(id) || !is_ready(other)) continue;
    // The reduction within might be one that is running now, which would bring this sibling along again without end.
    if (!reopens_around_reduction(exprs, id, open)) siblings.push_back(id);
  }
  return siblings;
}

void Evaluator::bind(const Binding& binding) {
  bindings_.push_back(binding);
  memo_.enter(only(binding.loop));
}

void Evaluator::unbind() {
  memo_.leave();
  bindings_.pop_back();
}

const Binding& Evaluator::binding_of(LoopId loop) const {
  for (const Binding& binding : std::views::reverse(bindings_))
    if (binding.loop == loop) return binding;
  throw InternalError("loop {} is used outside its body", loop);
}

const Binding* Evaluator::vector_binding() const {
  const auto found = std::ranges::find_if(bindings_, [](const Binding& binding) { return binding.lanes > 1; });
  // A reduction that rebinds the vector loop hides it.
  return found != bindings_.end() && &binding_of(found->loop) == &*found ? &*found : nullptr;
}

int Evaluator::lanes() const {
  const Binding* vector = vector_binding();
  return vector != nullptr ? vector->lanes : 1;
}

Value Evaluator::active_lanes() {
  const Binding* vector = vector_binding();
  if (vector == nullptr || !vector->remaining) return {};
  const Value count = builder.min(vector->remaining, builder.integer(vector->lanes, index_dtype));
  const Value lane = builder.ramp({DType::I32, vector->lanes});
  const Value before_end = builder.less(lane, builder.convert(count, DType::I32));
  if (!vector->skipped) return before_end;
  const Value skipped = builder.max(vector->skipped, builder.integer(0, index_dtype));
  return builder.both(before_end, builder.apply(Opcode::Le, {builder.convert(skipped, DType::I32), lane}));
}

Value Evaluator::counter(LoopId loop, DType dtype) {
  const Binding& binding = binding_of(loop);
  const Value first = builder.convert(binding.first, dtype);
  return binding.lanes == 1 ? first : builder.add(first, builder.ramp({dtype, binding.lanes}));
}

Value Evaluator::extent(LoopId loop) {
  return once(extents_, loop, [&] { return parameters.integer(exprs.extent(loop), index_dtype); });
}

Value Evaluator::trip_count(const Range& range) {
  ensure(!range.limit || lane_stride(*range.limit) == 0, "the lanes of a vector have loops of different lengths");
  const Value whole = extent(range.loop);
  return range.limit ? builder.min(whole, first_offset(*range.limit)) : whole;
}

std::optional<Dim> Evaluator::lane_stride(const Index& index) const {
  const Binding* vector = vector_binding();
  return vector != nullptr ? exprs.stride(index, vector->loop) : 0;
}

Value Evaluator::coefficient(const Term& term) {
  if (std::abs(term.coefficient) == 1) return builder.integer(term.coefficient, index_dtype);
  return once(coefficients_, std::pair(term.expr, term.coefficient),
              [&] { return parameters.integer(term.coefficient, index_dtype); });
}

Value Evaluator::constant_part(const Index& index) {
  // Single elements are addressed outside every loop, and how far apart they lie changes from step to step.
  const Dim reach = index.terms.empty() ? 0 : kNearby;
  const auto near = std::ranges::find_if(anchors_, [&](const Anchor& other) {
    return other.index.terms == index.terms && std::abs(other.index.offset - index.offset) <= reach;
  });
  const Value parameter = near == anchors_.end() ? parameters.integer(index.offset, index_dtype) : near->offset;
  if (std::ranges::count(anchors_, index, &Anchor::index) == 0) anchors_.push_back({index, parameter});
  // The parameter holds the offset of the first access that took it.
  const Dim first = std::ranges::find(anchors_, parameter, &Anchor::offset)->index.offset;
  return builder.add(parameter, builder.integer(index.offset - first, index_dtype));
}

Value Evaluator::first_offset(const Index& index) {
  // Outer loops first, so that the builder can hoist the partial sums.
  const auto depth = [&](const Term& term) {
    const auto uses = [&](const Binding& binding) { return contains(exprs[term.expr].loops, binding.loop); };
    return bindings_.rend() - std::ranges::find_if(bindings_.rbegin(), bindings_.rend(), uses);
  };
  std::vector<Term> terms = index.terms;
  std::ranges::stable_sort(terms, {}, depth);
  const Binding* vector = vector_binding();
  Value sum = constant_part(index);
  for (const Term& term : terms) {
    const Expr& expr = exprs[term.expr];
    const bool is_counter = expr.kind == ExprKind::Counter;
    if (!is_counter && vector != nullptr && contains(expr.loops, vector->loop)) continue;
    const Value factor =
        builder.convert(is_counter ? binding_of(expr.range.loop).first : value(term.expr), index_dtype);
    sum = builder.add(sum, builder.mul(factor, coefficient(term)));
  }
  return sum;
}

Value Evaluator::offsets(const Index& index) {
  const Value first = first_offset(index);
  const Binding* vector = vector_binding();
  if (vector == nullptr || !contains(exprs.loops(index), vector->loop)) return first;
  const DType dtype = fits_32_bits(exprs.bounds(index)) ? DType::I32 : index_dtype;
  Value sum = builder.convert(first, dtype);
  for (const Term& term : index.terms) {
    const Expr& expr = exprs[term.expr];
    if (!contains(expr.loops, vector->loop)) continue;
    const Value steps = expr.kind == ExprKind::Counter ? builder.ramp({dtype, vector->lanes}) : value(term.expr);
    const Value factor = builder.convert(coefficient(term), dtype);
    sum = builder.add(sum, builder.mul(builder.convert(steps, dtype), factor));
  }
  return sum;
}

}  // namespace thor::kernel
