// Moves the runs of a `Turn` between their buffer and scratch memory.

#include <algorithm>
#include <utility>

#include "cpu/schedule/section.h"
#include "cpu/schedule/square_transpose.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

/// Offsets up to this are compiled in.
constexpr Dim kNearestFields = 16;

/// Lanes of bools have no shuffle instruction.
DType moved_as(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

}  // namespace

void Section::reserve_turns() {
  const Turning& turning = vectorization_.turning();
  for (const Turn& turn : turning.turns) {
    // A masked strip writes whole columns past the last.
    const Dim columns = turn.length(turning.height + turning.least_height - 1) * turn.lines + turn.strip;
    const Value place = reserve_scratch_bytes(columns * turned_pitch() * size_of(turn.dtype));
    turned_.emplace(&turn, Turned{.place = place});
  }
}

void Section::turn_all(bool spanning_tile, bool stores, const std::vector<Span>& tile) {
  for (const Turn& turn : vectorization_.turning().turns) {
    if (turn.spans_tile != spanning_tile) continue;
    if (!stores) locate(turn, tile);
    if (turn.is_store == stores) move_runs(turn, tile);
  }
}

void Section::locate(const Turn& turn, const std::vector<Span>& tile) {
  Turned& turned = turned_.at(&turn);
  turned.first_row = tile.back().begin;
  turned.length = parameters.integer(turn.width);
  if (turn.continuation == 0) return;
  const Value last = builder.sub(tile[0].end, builder.integer(1));
  const Value further = builder.mul(builder.sub(last, tile[0].begin), parameters.integer(std::abs(turn.continuation)));
  turned.first_down = turn.continuation > 0 ? tile[0].begin : last;
  turned.length = builder.add(turned.length, further);
}

/// Asks for as many lines as a strip holds, from runs that come later.
void Section::prefetch_strip(const Turn& turn, Value in_buffer, Value column) {
  const int lanes = vectorization_.lanes();
  const Dim line = kCacheLine / size_of(turn.dtype);
  const Dim stride = exprs.stride(turn.start, tiling_.tiled.back().loop).value_or(0);
  const Dim count = std::max<Dim>(1, lanes * turn.strip / line);
  const Dim rows_ahead = std::max<Dim>(lanes, kPrefetchBytes / size_of(turn.dtype) / std::abs(stride));
  // Runs with no gaps are one stream. Otherwise the strips that share a line take turns with the rows.
  const bool is_dense = std::abs(stride) <= round_up(turn.length(vectorization_.turning().height), turn.strip);
  const Value among = builder.apply(kernel::Opcode::And, {column, builder.integer(line - 1)});
  Value offset = builder.add(in_buffer, parameters.integer(stride * rows_ahead));
  offset = builder.add(offset, builder.mul(column, parameters.integer(is_dense ? lanes : 1)));
  offset = builder.add(offset, builder.mul(among, parameters.integer(is_dense ? 0 : stride * count / turn.strip)));
  const Value step = parameters.integer(is_dense ? line : stride);
  const Value buffer = parameters.buffer(turn.memory, moved_as(turn.dtype));
  for (Dim k = 0; k < count; ++k, offset = builder.add(offset, step))
    builder.prefetch(buffer, offset, static_cast<int>(turn.spans_tile ? CacheLevel::Second : CacheLevel::First));
}

/// Rows and strips that would pass the end move back, and overlap the ones before.
void Section::move_runs(const Turn& turn, const std::vector<Span>& tile) {
  const Turning& turning = vectorization_.turning();
  const Turned& turned = turned_.at(&turn);
  const LoopId across = tiling_.tiled.back().loop;
  const int lanes = vectorization_.lanes();
  const DType dtype = moved_as(turn.dtype);
  const int strip = turn.strip;
  const Value buffer = parameters.buffer(turn.memory, dtype);
  const Value scratch = builder.scratch(dtype, turned.place);
  const Dim stride = exprs.stride(turn.start, across).value_or(0);
  const Value next_row = parameters.integer(stride);
  const Value wanted = builder.less(builder.ramp({DType::I32, strip}), builder.convert(turned.length, DType::I32));
  const Value mask = turn.is_masked ? wanted : Value{};

  const auto move_strip = [&](Value in_buffer, Value in_scratch) {
    // Each address comes from the one before, since there are too few registers for all their differences.
    std::vector<Value> rows{in_buffer};
    while (std::ssize(rows) < lanes) rows.push_back(builder.add(rows.back(), next_row));
    const auto column = [&](int k) { return builder.add(in_scratch, builder.integer(k * turned_pitch())); };
    std::vector<Value> vectors;
    if (turn.is_store) {
      for (int k = 0; k < strip; ++k) vectors.push_back(builder.load(scratch, column(k), lanes));
      vectors = transpose_squares(builder, std::move(vectors));
      for (int row = 0; row < lanes; ++row)
        builder.store(buffer, rows[row], builder.slice(vectors[row % strip], row - row % strip, strip), mask);
      return;
    }
    std::vector<std::vector<Value>> pieces(strip);
    for (int row = 0; row < lanes; ++row) pieces[row % strip].push_back(builder.load(buffer, rows[row], strip, mask));
    for (const std::vector<Value>& side_by_side : pieces) vectors.push_back(concatenate(builder, side_by_side));
    vectors = transpose_squares(builder, std::move(vectors));
    for (int k = 0; k < strip; ++k) builder.store(scratch, column(k), vectors[k]);
  };
  const auto move_rows = [&](Value in_buffer, Value in_scratch) {
    const auto at = [&](Value column, Value moved_back) {
      prefetch_strip(turn, in_buffer, column);
      const Value columns_before = builder.mul(moved_back, builder.integer(turned_pitch()));
      move_strip(builder.add(in_buffer, moved_back), builder.add(in_scratch, columns_before));
    };
    const Value zero = builder.integer(0);
    if (turn.is_masked) return at(zero, zero);
    const Value last = builder.sub(turned.length, builder.integer(strip));
    builder.loop(zero, turned.length, builder.integer(strip),
                 [&](Value column) { at(column, builder.min(column, last)); });
  };
  const auto move_line = [&](Value first_column) {
    builder.loop(tile.back().begin, tile.back().end, builder.integer(lanes), [&](Value wanted) {
      const Value row = builder.min(wanted, builder.sub(tile.back().end, builder.integer(lanes)));
      bind({across, row});
      const Value in_buffer = first_offset(turn.start);
      unbind();
      move_rows(in_buffer, builder.add(builder.mul(first_column, builder.integer(turned_pitch())),
                                       builder.sub(row, turned.first_row)));
    });
  };

  if (turn.continuation != 0) bind({*turning.down, turned.first_down});
  if (turn.line) {
    sweep(*turn.line, builder.integer(0), extent(*turn.line), 1, Tail::None,
          [&] { move_line(builder.mul(first_counter(*turn.line), turned.length)); });
  } else {
    move_line(builder.integer(0));
  }
  if (turn.continuation != 0) unbind();
}

Value Section::turned_offset(const Turn& turn, const kernel::Index& index) {
  const Turned& turned = turned_.at(&turn);
  const auto number = [&](Dim value) {
    return std::abs(value) <= kNearestFields ? builder.integer(value) : parameters.integer(value);
  };
  Value column = builder.integer(0);
  if (turn.continuation != 0) {
    const Value distance = builder.sub(first_counter(*vectorization_.turning().down), turned.first_down);
    column = builder.mul(distance, number(turn.continuation));
  }
  if (turn.line) column = builder.add(column, builder.mul(first_counter(*turn.line), turned.length));
  const kernel::Index within = index - turn.start;
  for (const kernel::Term& term : within.terms)
    column = builder.add(column, builder.mul(first_counter(exprs[term.expr].range.loop), number(term.coefficient)));
  const Value pitch = builder.integer(turned_pitch());
  const Value row = builder.sub(first_counter(tiling_.tiled.back().loop), turned.first_row);
  return builder.add(builder.add(builder.mul(column, pitch), row), builder.mul(number(within.offset), pitch));
}

Value Section::load(ExprId id) {
  const kernel::Expr& expr = exprs[id];
  if (const Value field = lane_stride(expr.index) ? Value{} : gather_record(id)) return field;
  const Turn* turn = expr.operands.empty() ? vectorization_.turning().find(expr.memory, expr.index, false) : nullptr;
  if (turn == nullptr) return VectorAccess::load(id);
  return builder.load(builder.scratch(expr.dtype, turned_.at(turn).place), turned_offset(*turn, expr.index), lanes());
}

void Section::store(const kernel::Store& target, Value value) {
  const Turn* turn = vectorization_.turning().find(target.memory, target.index, true);
  if (turn == nullptr) return VectorAccess::store(target, value);
  const Value scratch = builder.scratch(turn->dtype, turned_.at(turn).place);
  builder.store(scratch, turned_offset(*turn, target.index), builder.splat(value, lanes()));
}

}  // namespace thor::cpu
