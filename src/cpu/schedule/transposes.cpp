#include <algorithm>
#include <utility>

#include "cpu/schedule/section.h"
#include "cpu/schedule/square_transpose.h"
#include "support/arithmetic.h"

namespace thor::cpu {

/// Copies the task's tile of the load `id` into scratch memory, turned so that the vector row is contiguous.
void Section::stage_transposed(ExprId id, const std::vector<Span>& tile) {
  const TiledLoop down = tiling_.tiled[0];
  const TiledLoop across = tiling_.tiled[1];
  const int side = vectorization_.square_side();
  const DType dtype = exprs[id].dtype;
  // A square that would cross the array's edge moves back instead, into a margin. The odd pitch spreads cache sets.
  const Dim row_elements =
      (ceil_div(across.block + 2 * vectorization_.lanes(), vectorization_.lanes()) | 1) * vectorization_.lanes();
  const Value buffer = reserve_scratch(dtype, row_elements * (down.block + Dim{2} * side));
  const Value pitch = parameters.integer(row_elements);
  const Value margin = builder.integer(vectorization_.lanes());
  const Value top = builder.sub(tile[0].begin, builder.integer(side));
  const Value left = builder.sub(tile[1].begin, margin);
  const Staged& staged = staged_[id] = {buffer, pitch, builder.add(builder.mul(top, pitch), left)};

  const Value step = builder.integer(side);
  const Value next_square = parameters.integer(exprs.stride(exprs[id].index, across.loop).value_or(0) * side);
  const auto inside = [&](Value first, LoopId loop) { return builder.min(first, builder.sub(extent(loop), step)); };
  builder.loop(tile[1].begin, tile[1].end, step, [&](Value wanted_column) {
    const Value column = inside(wanted_column, across.loop);
    builder.loop(tile[0].begin, tile[0].end, step, [&](Value wanted_row) {
      const Value row = inside(wanted_row, down.loop);
      std::vector<Value> square;
      for (int k = 0; k < side; ++k) {
        bind({across.loop, builder.add(column, builder.integer(k))});
        bind({down.loop, row, side});
        prefetch(id, next_square, CacheLevel::Second);
        square.push_back(Evaluator::load(id));  // NOLINT(bugprone-parent-virtual-call): the plain contiguous load.
        unbind();
        unbind();
      }
      Value offset = staged_offset(staged, row, column);
      for (const Value turned : transpose_square(builder, std::move(square))) {
        builder.store(buffer, offset, turned);
        offset = builder.add(offset, pitch);
      }
    });
  });
}

Value Section::staged_offset(const Staged& staged, Value row, Value column) {
  return builder.add(builder.sub(builder.mul(row, staged.pitch), staged.origin), column);
}

Value Section::load(ExprId id) {
  const auto staged = staged_.find(id);
  if (staged == staged_.end()) return VectorAccess::load(id);
  const Value offset =
      staged_offset(staged->second, first_counter(tiling_.tiled[0].loop), first_counter(tiling_.tiled[1].loop));
  return builder.load(staged->second.buffer, offset, lanes());
}

}  // namespace thor::cpu
