#include "cpu/schedule/vector_access.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "cpu/schedule/square_transpose.h"
#include "nest/reads.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

using kernel::Expr;
using kernel::Store;

/// Rows that indices pick from a table this large are prefetched, by reading this far ahead among the indices.
constexpr Dim kSmallestUncachedTable = 1 << 20;
constexpr int kIndicesAhead = 16;
/// A row up to this long is asked for at once, so that its lines arrive together.
constexpr Dim kLongestWholeRowBytes = 256;

std::vector<int64_t> lane_map(int lanes, const std::function<int(int)>& source_of) {
  std::vector<int64_t> map(lanes);
  for (int lane = 0; lane < lanes; ++lane) map[lane] = source_of(lane);
  return map;
}

/// A vector of lanes from `vectors` laid end to end. LLVM scalarises shuffles of more than two vectors, so this takes
/// them in one at a time.
Value pick(kernel::Builder& builder, const std::vector<Value>& vectors, const std::function<int(int)>& source_of) {
  const int lanes = builder.type(vectors[0]).lanes;
  Value picked = vectors[0];
  for (int next = 1; next < std::ssize(vectors); ++next) {
    picked = builder.shuffle(picked, vectors[next], lane_map(lanes, [&](int lane) {
                               const int source = source_of(lane);
                               if (source / lanes == next) return lanes + source % lanes;
                               return next == 1 && source < lanes ? source : lane;
                             }));
  }
  return picked;
}

/// One field of the narrow records that fill `pieces`. With each record in a word, that takes only a shift.
Value field_of_words(kernel::Builder& builder, const std::vector<Value>& pieces, int field) {
  const auto [dtype, lanes] = builder.type(pieces[0]);
  Value records;
  if (pieces.size() == 3) {
    // Bytes move cheaply only within each 16 of a register.
    const auto source = [&](int byte) { return byte / 4 * 3 + std::min(byte % 4, 2) + (byte < 2 * lanes ? 0 : lanes); };
    records = builder.shuffle(concatenate(builder, {pieces[0], pieces[1]}),
                              concatenate(builder, {pieces[1], pieces[2]}), lane_map(4 * lanes, source));
  } else {
    records = concatenate(builder, pieces);
  }
  const DType word = std::ssize(pieces) * size_of(dtype) == 2 ? DType::U16 : DType::U32;
  const Value shift = builder.integer(Dim{8} * size_of(dtype) * field, word);
  return builder.convert(builder.apply(kernel::Opcode::Shr, {builder.join_lanes(records, word), shift}), dtype);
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

VectorAccess::VectorAccess(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, Reach reach)
    : Evaluator(builder, parameters, nest, DType::I64), streams(reach == Reach::Streamed), reach_(reach) {}

Value VectorAccess::load(ExprId id) {
  const Expr& expr = exprs[id];
  const Dim stride = lane_stride(expr.index).value_or(0);
  const bool is_guarded = !expr.operands.empty();
  if (lookahead.loads && !prefetch_gathered_row(expr) && leads_a_stream(id))
    prefetch(id, prefetch_distance(expr.index, expr.dtype), lookahead.level);
  if (stride == -1 && !is_guarded) return load_reversed(expr);
  if (stride <= 1 || stride > kLongestShuffledStride) return Evaluator::load(id);
  return is_guarded ? load_strided_where(expr, static_cast<int>(stride)) : load_strided(expr, static_cast<int>(stride));
}

Value VectorAccess::load_strided_where(const Expr& expr, int stride) {
  // Lanes of bools have no shuffle instruction, so the guard is spread as integers.
  const Value zero = builder.constant({DType::I32, 0}, lanes());
  const Value guard =
      builder.select(builder.both(value(expr.operands[0]), active_lanes()), builder.integer(-1, DType::I32), zero);
  const Value buffer = parameters.buffer(expr.memory, expr.dtype);
  std::vector<Value> pieces;
  for (int first = 0; first < stride * lanes(); first += lanes()) {
    const auto source = [&](int lane) { return (first + lane) % stride == 0 ? (first + lane) / stride : lanes(); };
    const Value mask = builder.less(builder.shuffle(guard, zero, lane_map(lanes(), source)), zero);
    pieces.push_back(
        builder.load(buffer, builder.add(first_offset(expr.index), builder.integer(first)), lanes(), mask));
  }
  return pick(builder, pieces, [&](int lane) { return lane * stride; });
}

bool VectorAccess::leads_a_stream(ExprId id) const {
  const Expr& expr = exprs[id];
  const Dim stride = lane_stride(expr.index).value_or(0);
  if (stride == 0 || stride < -1 || stride > kLongestShuffledStride || (kernel::loop_set(nest.rows) & ~expr.loops) != 0)
    return false;
  for (ExprId other = 0; other < exprs.size(); ++other) {
    const Expr& load = exprs[other];
    const Dim lead = (load.index.offset - expr.index.offset) * size_of(expr.dtype);
    if (load.kind == expr.kind && load.memory == expr.memory && load.index.terms == expr.index.terms && lead > 0 &&
        lead <= kCacheLine)
      return false;
  }
  return true;
}

bool VectorAccess::prefetch_gathered_row(const Expr& load) {
  const auto is_checked = [&](const kernel::Term& term) { return exprs[term.expr].kind == kernel::ExprKind::Checked; };
  if (lane_stride(load.index) != 1 || std::ranges::count_if(load.index.terms, is_checked) != 1) return false;
  const kernel::Term row = *std::ranges::find_if(load.index.terms, is_checked);
  ExprId source = exprs[row.expr].operands[0];
  if (exprs[source].kind == kernel::ExprKind::Elementwise && exprs[source].op == Op::Cast)
    source = exprs[source].operands[0];
  const Expr& indices = exprs[source];
  const bool can_read_ahead = indices.kind == kernel::ExprKind::Load && indices.operands.empty() &&
                              is_integer(indices.dtype) && is_affine(exprs, indices.index) &&
                              (indices.loops & limited_loops(nest)) == 0;
  const Dim row_bytes = row.coefficient * size_of(load.dtype);
  if (!can_read_ahead || row_bytes > kPrefetchBytes || exprs[row.expr].number * row_bytes < kSmallestUncachedTable)
    return false;

  const Value wanted = builder.add(first_offset(indices.index), builder.integer(kIndicesAhead));
  const Value place = builder.min(wanted, parameters.integer(exprs.bounds(indices.index).high));
  const Value later =
      builder.convert(builder.load(parameters.buffer(indices.memory, indices.dtype), place, 1), DType::I64);
  const Value buffer = parameters.buffer(load.memory, load.dtype);
  const Value start = builder.mul(later, parameters.integer(row.coefficient));
  // A row need not start on a line, so each request runs on past its end.
  if (row_bytes > 0 && row_bytes <= kLongestWholeRowBytes) {
    prefetch_lines(buffer, start, static_cast<int>(round_up(row_bytes, kCacheLine) / size_of(load.dtype)) + 1,
                   CacheLevel::Second);
  } else {
    const Value within = first_offset(load.index - kernel::Index::of(row.expr) * row.coefficient);
    prefetch_lines(buffer, builder.add(within, start), lanes() + 1, CacheLevel::Second);
  }
  return true;
}

Value VectorAccess::prefetch_distance(const kernel::Index& index, DType dtype) {
  const Dim along_memory = (lane_stride(index) == -1 ? -kPrefetchBytes : kPrefetchBytes) / size_of(dtype);
  if (!lookahead.loop) {
    // Past a short run comes a gap, so look in the runs to come.
    const Dim run = exprs.extent(vector_binding()->loop) * std::abs(lane_stride(index).value_or(1));
    const Dim next_run = lookahead.around ? exprs.stride(index, *lookahead.around).value_or(0) : 0;
    const bool hops = run <= std::abs(along_memory) && std::abs(next_run) >= 2 * run;
    return hops ? parameters.integer(next_run * ceil_div(std::abs(along_memory), run)) : builder.integer(along_memory);
  }
  const Dim along_loop = exprs.stride(index, *lookahead.loop).value_or(0) * lookahead.steps;
  return parameters.integer(std::abs(along_loop) > std::abs(along_memory) ? along_loop : along_memory);
}

void VectorAccess::prefetch(ExprId id, Value distance, CacheLevel level) {
  const Expr& expr = exprs[id];
  const Value buffer = parameters.buffer(expr.memory, expr.dtype);
  const auto elements = static_cast<int>(std::abs(lane_stride(expr.index).value_or(1))) * lanes();
  prefetch_lines(buffer, builder.add(first_offset(expr.index), distance), elements, level);
}

void VectorAccess::prefetch_lines(Value buffer, Value offset, int elements, CacheLevel level) {
  if (reach_ == Reach::Cached) return;
  const int line = kCacheLine / size_of(builder.type(buffer).dtype);
  for (int first = 0; first < elements; first += line)
    builder.prefetch(buffer, builder.add(offset, builder.integer(first)), static_cast<int>(level));
}

Value VectorAccess::reversed(Value vector) {
  return vector ? builder.shuffle(vector, {}, lane_map(lanes(), [&](int lane) { return lanes() - 1 - lane; })) : vector;
}

Value VectorAccess::load_reversed(const Expr& expr) {
  const Value mask = reversed(active_lanes());
  const Value start = builder.sub(first_offset(expr.index), builder.integer(lanes() - 1));
  return reversed(builder.load(parameters.buffer(expr.memory, expr.dtype), start, lanes(), mask));
}

void VectorAccess::store_reversed(const Store& target) {
  const DType dtype = exprs[target.value].dtype;
  const Value buffer = parameters.buffer(target.memory, dtype);
  const Value start = builder.sub(first_offset(target.index), builder.integer(lanes() - 1));
  prefetch_lines(buffer, builder.add(start, prefetch_distance(target.index, dtype)), lanes(), lookahead.level);
  builder.store(buffer, start, reversed(builder.splat(value(target.value), lanes())), reversed(active_lanes()));
}

Value VectorAccess::load_strided(const Expr& expr, int stride) {
  // Neighbours that together read every element share one wide load, which is then wholly in bounds.
  int before = 0;
  int after = 0;
  while (before + 1 < stride && neighbour_of(exprs, expr, -before - 1)) ++before;
  while (before + after + 1 < stride && neighbour_of(exprs, expr, after + 1)) ++after;
  const Value buffer = parameters.buffer(expr.memory, expr.dtype);
  const Value start = first_offset(expr.index + -before);
  std::vector<Value> pieces;
  for (int piece = 0; piece < stride; ++piece) {
    const Value offset = builder.add(start, builder.integer(Dim{piece} * lanes()));
    pieces.push_back(builder.load(buffer, offset, lanes(), piece_mask(piece, stride, stride - 1 - before - after)));
  }
  if (records_fit_words(expr.dtype, stride)) return field_of_words(builder, pieces, before);
  return pick(builder, pieces, [&](int lane) { return lane * stride + before; });
}

/// For one of the `stride` vectors that the active lanes span, less the last `gap` elements.
Value VectorAccess::piece_mask(int piece, int stride, int gap) {
  const Value remaining = vector_binding()->remaining;
  if (!remaining && (piece + 1) * lanes() <= stride * lanes() - gap) return {};
  const Value count = remaining ? builder.min(remaining, builder.integer(lanes())) : builder.integer(lanes());
  const Value end = builder.sub(builder.mul(count, builder.integer(stride)), builder.integer(gap + piece * lanes()));
  return builder.less(builder.ramp({DType::I32, lanes()}), builder.convert(end, DType::I32));
}

void VectorAccess::store_all(const StoreGroup& stores) {
  StoreGroup pending = stores;
  std::ranges::stable_sort(pending, {}, [](const Store* target) { return target->index.offset; });
  std::vector<std::pair<StoreGroup, std::vector<Value>>> records;
  StoreGroup others;
  while (!pending.empty()) {
    const Store* target = pending[0];
    const Dim stride = lane_stride(target->index).value_or(0);
    StoreGroup done = stride <= kLongestShuffledStride ? fields_from(*target, pending, stride) : StoreGroup{};
    if (done.empty()) {
      value(target->value);
      done = {others.emplace_back(target)};
    } else {
      records.emplace_back(done, record_pieces(done));
    }
    for (const Store* field : done) std::erase(pending, field);
  }
  for (const auto& [fields, pieces] : records) store_records(fields, pieces);
  for (const Store* target : others) {
    if (lane_stride(target->index) == -1) {
      store_reversed(*target);
    } else {
      store(*target, value(target->value));
    }
  }
}

Value VectorAccess::interleave(const std::vector<ExprId>& fields, int piece) {
  const auto stride = static_cast<int>(fields.size());
  const int first = piece * lanes();
  std::vector<Value> values;
  for (const ExprId field : fields) values.push_back(builder.splat(value(field), lanes()));
  return pick(builder, values, [&](int lane) { return (first + lane) % stride * lanes() + (first + lane) / stride; });
}

void VectorAccess::store_records(const StoreGroup& fields, const std::vector<Value>& pieces) {
  const auto stride = static_cast<int>(fields.size());
  const DType dtype = builder.type(pieces[0]).dtype;
  const Value buffer = parameters.buffer(fields[0]->memory, dtype);
  const Value start = first_offset(fields[0]->index);

  const Value ahead = builder.add(start, prefetch_distance(fields[0]->index, dtype));
  if (!streams) prefetch_lines(buffer, ahead, stride * lanes(), lookahead.level);
  for (int piece = 0; piece < stride; ++piece) {
    const Value elements = pieces[piece];
    const Value offset = builder.add(start, builder.integer(Dim{piece} * lanes()));
    if (const Value mask = piece_mask(piece, stride, 0); mask || !streams) {
      builder.store(buffer, offset, elements, mask);
    } else {
      builder.stream(buffer, offset, elements);
    }
  }
}

}  // namespace thor::cpu
