#include <utility>

#include "cpu/contraction/blocks.h"
#include "cpu/schedule/square_transpose.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

using kernel::Opcode;

/// Taps are the few steps of a window's own axes.
constexpr Dim kMostTapsInARow = 16;
constexpr Dim kMostTaps = 256;
/// This much of a panel stays in the first-level cache.
constexpr Dim kCachedDepth = 64;

}  // namespace

Dim depth_granule(const Walk& depth) {
  const Dim taps = depth.size() / depth.axes[0].extent;
  return depth.inner().extent <= kMostTapsInARow && taps <= kMostTaps ? taps : 1;
}

Matrix Blocks::in_place(const Operand& operand, Value first_line, Value first_element) {
  const kernel::Expr& load = exprs[operand.value];
  const auto pitch = [&](Dim stride) { return stride == 1 ? builder.integer(1) : parameters.integer(stride); };
  Matrix matrix{
      parameters.buffer(load.memory, load.dtype), {}, pitch(operand.side_stride), pitch(operand.depth_stride)};
  at(operand.side, first_line,
     [&] { at(operand.depth, first_element, [&] { matrix.offset = first_offset(load.index); }); });
  return matrix;
}

Matrix Blocks::pack_lines(const Operand& operand, Span lines, Span depth, Value buffer, Dim longest) {
  const Value pitch = parameters.integer(pitch_for(longest));
  builder.loop(lines.begin, lines.end, builder.integer(1), [&](Value line) {
    const Value origin = builder.sub(builder.mul(builder.sub(line, lines.begin), pitch), depth.begin);
    at(operand.side, line, [&] {
      sweep(operand.depth, depth, 2 * vector_lanes, [&](Value step) {
        builder.store(buffer, builder.add(origin, step), builder.splat(value(operand.value), lanes()), active_lanes());
      });
    });
  });
  return {buffer, builder.integer(0), pitch, builder.integer(1)};
}

/// In any order. The steps of a window go tap by tap, so that its padding is worked out once for all the channels.
void Blocks::for_each_element(const Walk& depth, Span span, const std::function<void(Value)>& body) {
  const Value one = builder.integer(1);
  const Dim granule = depth_granule(depth);
  if (granule == 1) {
    return for_each_run(depth, span, [&](Span run, Value origin) {
      builder.loop(run.begin, run.end, one,
                   [&](Value step) { at({{depth.inner()}}, builder.sub(step, origin), [&] { body(step); }); });
    });
  }
  const Value taps = parameters.integer(granule);
  const Value reciprocal = reciprocal_of(granule);
  const Span channels{divide_by_reciprocal(span.begin, reciprocal), divide_by_reciprocal(span.end, reciprocal)};
  const std::function<void(size_t, Value)> from_axis = [&](size_t axis, Value tap) {
    if (axis == depth.axes.size()) {
      return builder.loop(channels.begin, channels.end, one, [&](Value channel) {
        at({{depth.axes[0]}, depth.absorbed}, channel, [&] { body(builder.add(builder.mul(channel, taps), tap)); });
      });
    }
    const Value extent = parameters.integer(depth.axes[axis].extent);
    builder.loop(builder.integer(0), extent, one, [&](Value counter) {
      at({{depth.axes[axis]}}, counter, [&] { from_axis(axis + 1, builder.add(builder.mul(tap, extent), counter)); });
    });
  };
  from_axis(1, builder.integer(0));
}

Dim Blocks::panel_size(int width, Dim longest) const { return width * round_up(longest, vector_lanes); }

Matrix Blocks::pack_panel(const Operand& operand, Span lines, Span depth, Value buffer, Value offset, int width,
                          Dim longest) {
  const DType dtype = builder.type(buffer).dtype;
  const Value one = builder.integer(1);
  const Value step = builder.integer(vector_lanes);
  const Value pitch = builder.integer(width);
  const Value zeros = builder.constant({dtype, 0}, vector_lanes);
  const auto clear_from = [&](Value first_line) {
    builder.loop(first_line, pitch, step, [&](Value line) {
      builder.loop(builder.integer(0), length(depth), one, [&](Value k) {
        builder.store(buffer, builder.add(builder.add(offset, line), builder.mul(k, pitch)), zeros);
      });
    });
  };
  const auto whole_vectors = [&](Value count) {
    return builder.apply(Opcode::And, {count, builder.integer(-vector_lanes)});
  };

  if (operand.repays_turning()) {
    const Value staging = reserve(dtype, vector_lanes * pitch_for(longest));
    for_each_block(lines, step, [&](Span group) {
      const Matrix packed = pack_lines(operand, group, depth, staging, longest);
      builder.loop(length(group), step, one, [&](Value line) {
        builder.loop(builder.integer(0), length(depth), step, [&](Value k) {
          builder.store(staging, builder.add(builder.mul(line, packed.line_pitch), k), zeros);
        });
      });
      turn(packed, length(depth), {buffer, builder.add(offset, builder.sub(group.begin, lines.begin)), one, pitch});
    });
    clear_from(whole_vectors(builder.add(length(lines), builder.integer(vector_lanes - 1))));
  } else {
    clear_from(whole_vectors(length(lines)));
    const Value origin = builder.sub(builder.sub(offset, lines.begin), builder.mul(depth.begin, pitch));
    // Where the lines come in several runs, each passes over the panel, so it is filled a part at a time.
    const Dim part = operand.side.axes.size() > 1 ? round_up(kCachedDepth, depth_granule(operand.depth)) : longest;
    for_each_block(depth, parameters.integer(part), [&](Span elements) {
      sweep(operand.side, lines, width & -width, [&](Value line) {
        for_each_element(operand.depth, elements, [&](Value k) {
          const Value place = builder.add(builder.add(origin, line), builder.mul(k, pitch));
          builder.store(buffer, place, builder.splat(value(operand.value), lanes()), active_lanes());
        });
      });
    });
  }
  return {buffer, offset, one, pitch};
}

void Blocks::turn(const Matrix& from, Value length, const Matrix& to) {
  builder.loop(builder.integer(0), length, builder.integer(vector_lanes), [&](Value first) {
    std::vector<Value> square(vector_lanes);
    Value offset = builder.add(from.offset, first);
    for (Value& line : square)
      line = builder.load(from.buffer, std::exchange(offset, builder.add(offset, from.line_pitch)), vector_lanes);
    offset = builder.add(to.offset, builder.mul(first, to.depth_pitch));
    for (const Value turned : transpose_squares(builder, std::move(square)))
      builder.store(to.buffer, std::exchange(offset, builder.add(offset, to.depth_pitch)), turned);
  });
}

}  // namespace thor::cpu
