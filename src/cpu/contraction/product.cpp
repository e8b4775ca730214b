#include "cpu/contraction/product.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "cpu/contraction/bfloat16_pairs.h"
#include "cpu/contraction/blocks.h"
#include "cpu/contraction/product_tiling.h"
#include "cpu/contraction/turned_operand.h"
#include "nest/join_rows.h"
#include "runtime/system.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::cpu {
namespace {

using kernel::Opcode;

/// How far ahead the microkernel fetches a packed operand.
constexpr Dim kStepsAhead = 8;
/// The results that one task of the second stage adds up.
constexpr Dim kCombinedResults = 2048;

/// The shape of the workspace, which holds a whole number of tiles of partial sums for each batch item and part.
struct PartialSums {
  explicit PartialSums(const ProductTiling& tiling)
      : pitch(round_up(tiling.columns(), tiling.tile.width())),
        plane(pitch * round_up(tiling.rows(), tiling.tile.rows)) {}

  Dim pitch;
  Dim plane;
};

class Product final : public Blocks {
 public:
  Product(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, const ProductTiling& tiling)
      : Blocks(builder, parameters, nest, tiling.tile.lanes),
        tiling_(tiling),
        tile_(tiling.tile),
        dtype_(exprs[tiling.product.sum].dtype),
        batch_(walk_of(exprs, tiling.product.batch)),
        down_(walk_of_epilogue(nest, tiling.product.sum, tiling.product.left_only)),
        across_(walk_of_epilogue(nest, tiling.product.sum, tiling.product.right_only)) {
    lookahead = {.loop = down_.inner().loop, .steps = tile_.rows, .level = CacheLevel::Second};
  }

  void multiply() {
    for_each_unit(tiling_.units(), tiling_.units_per_task, [&](Value unit) {
      const Span columns = take_block(unit, tiling_.columns(), tiling_.column_block);
      const Span rows = take_block(unit, tiling_.rows(), tiling_.row_block);
      const Value plane = unit;
      const bool is_split = tiling_.parts() > 1;
      const Span part = is_split ? take_block(unit, tiling_.depth(), tiling_.depth_part)
                                 : Span{builder.integer(0), parameters.integer(tiling_.depth())};
      const Sums sums = is_split ? sums_in_workspace(plane, rows, columns) : sums_in_scratch();
      at(batch_, unit, [&] {
        for_each_block(part, parameters.integer(tiling_.depth_block), [&](Span depth) {
          const Value is_last =
              is_split ? builder.integer(0, DType::Bool) : builder.apply(Opcode::Eq, {depth.end, part.end});
          multiply_block({rows, columns, depth, builder.apply(Opcode::Eq, {depth.begin, part.begin}), is_last}, sums);
        });
      });
    });
  }

  /// Adds up the parts of the depth, in order. Returns its tasks.
  Dim combine() {
    const PartialSums shape(tiling_);
    const Dim row_block = std::max<Dim>(kCombinedResults / tiling_.columns(), 1);
    const Dim units = tiling_.batch * ceil_div(tiling_.rows(), row_block);
    const Value buffer = parameters.workspace(0, dtype_, false);
    const Value pitch = parameters.integer(shape.pitch);
    const Value plane = parameters.integer(shape.plane);
    const Value planes = parameters.integer(shape.plane * tiling_.parts());
    const Span columns{builder.integer(0), parameters.integer(tiling_.columns())};
    for_each_unit(units, 1, [&](Value unit) {
      const Span rows = take_block(unit, tiling_.rows(), row_block);
      const Results total = [&](Value row, Value column, int lanes) {
        const Value within = builder.add(builder.mul(builder.add(rows.begin, row), pitch), column);
        const Value first = builder.add(builder.mul(unit, planes), within);
        const Value sum = builder.variable(builder.constant({dtype_, 0}, lanes));
        builder.loop(first, builder.add(first, planes), plane, [&](Value offset) {
          builder.set(sum, builder.add(builder.get(sum), builder.load(buffer, offset, lanes, active_lanes())));
        });
        return builder.get(sum);
      };
      at(batch_, unit, [&] { finish(tiling_.product.sum, down_, rows, across_, columns, vector_lanes, total); });
    });
    return units;
  }

 private:
  struct Block {
    Span rows;
    Span columns;
    Span depth;
    Value is_first;  ///< Of the blocks of its part of the depth.
    Value is_last;
  };
  /// Where a block's sums lie. Its tile at row `r` starts `r * row_step` after `offset`.
  struct Sums {
    Value buffer;
    Value offset;
    Value pitch;
    Value row_step;
  };

  Sums sums_in_workspace(Value plane, Span rows, Span columns) {
    const PartialSums shape(tiling_);
    const Value pitch = parameters.integer(shape.pitch);
    const Value within = builder.add(builder.mul(rows.begin, pitch), columns.begin);
    const Value offset = builder.add(builder.mul(plane, parameters.integer(shape.plane)), within);
    return {parameters.workspace(0, dtype_, true), offset, pitch, pitch};
  }

  /// Sums that are finished at once all go through the same few rows, which stay in the first-level cache.
  Sums sums_in_scratch() {
    const bool wait = tiling_.depth_block < tiling_.depth();
    const Dim pitch = pitch_for(tiling_.column_block + tile_.lanes);
    const Value buffer = reserve(dtype_, pitch * (wait ? tiling_.row_block : tile_.rows));
    return {buffer, builder.integer(0), parameters.integer(pitch), parameters.integer(wait ? pitch : 0)};
  }

  /// The right operand's block. Its panel at column `c` starts `c * line_pitch` after `offset`.
  Matrix right_block(const Block& block) {
    if (!copies(tiling_.right_packing)) {
      Matrix matrix = in_place(tiling_.right, block.columns.begin, block.depth.begin);
      if (tiling_.right_packing == Packing::None) return matrix;
      return {matrix.buffer, matrix.offset, parameters.integer(tiling_.right.panel_stride / tile_.width()),
              builder.integer(tile_.width())};
    }
    const Dim column_size = panel_size(1, tiling_.depth_block);
    const Value buffer = reserve(dtype_, column_size * tiling_.column_block);
    const Value line_pitch = parameters.integer(column_size);
    const Value width = builder.integer(tile_.width());
    for_each_block(block.columns, width, [&](Span panel) {
      const Value offset = builder.mul(builder.sub(panel.begin, block.columns.begin), line_pitch);
      pack_panel(tiling_.right, panel, block.depth, buffer, offset, tile_.width(), tiling_.depth_block);
    });
    return {buffer, builder.integer(0), line_pitch, width};
  }

  Matrix left_block(Span rows, Span depth) {
    const Dim longest = tiling_.depth_block;
    switch (tiling_.left_packing) {
      case Packing::Lines:
        return pack_lines(tiling_.left, rows, depth, reserve(dtype_, tile_.rows * pitch_for(longest)), longest);
      case Packing::Panels: {
        const Value buffer = reserve(dtype_, panel_size(kLeftPanelRows, longest));
        return pack_panel(tiling_.left, rows, depth, buffer, builder.integer(0), kLeftPanelRows, longest);
      }
      case Packing::None:
      case Packing::Ready: break;
    }
    return in_place(tiling_.left, rows.begin, depth.begin);
  }

  void multiply_block(const Block& block, const Sums& sums) {
    const Matrix right = right_block(block);
    const int packed_together = tiling_.left_packing == Packing::Panels ? kLeftPanelRows : tile_.rows;
    for_each_block(block.rows, builder.integer(packed_together), [&](Span group) {
      const Matrix packed = left_block(group, block.depth);
      const auto multiply_and_finish = [&](Span rows) {
        Matrix left = packed;
        left.offset = builder.add(left.offset, builder.mul(builder.sub(rows.begin, group.begin), left.line_pitch));
        Sums here = sums;
        here.offset = builder.add(sums.offset, builder.mul(builder.sub(rows.begin, block.rows.begin), sums.row_step));
        const TileProduct across{.left = left,
                                 .last_line = builder.sub(length(rows), builder.integer(1)),
                                 .right = right,
                                 .depth = length(block.depth),
                                 .lookout = lookout_for(block, rows, right),
                                 .in_pairs = builder.features().bfloat16_pairs};
        builder.routine([&] { multiply_rows(block, across, here); });
        builder.when(block.is_last, [&] { finish_rows(rows, block.columns, here); });
      };
      if (packed_together == tile_.rows) return multiply_and_finish(group);
      for_each_block(group, builder.integer(tile_.rows), multiply_and_finish);
    });
  }

  /// Ready panels come from memory. Between them, a block's rows fetch the panels that follow: those further along the
  /// depth, or at its end those of the next columns. `first` counts from the start of a panel.
  Lookout lookout_for(const Block& block, Span rows, const Matrix& right) {
    if (tiling_.right_packing != Packing::Ready) return {};
    const Value size = builder.mul(length(block.depth), right.depth_pitch);
    const Value next_columns = builder.sub(builder.mul(length(block.columns), right.line_pitch),
                                           builder.mul(block.depth.begin, right.depth_pitch));
    const Value ends = builder.apply(Opcode::Eq, {block.depth.end, parameters.integer(tiling_.depth())});
    const Dim tiles = ceil_div(std::min(tiling_.row_block, tiling_.rows()), tile_.rows);
    const Value step = parameters.integer(std::min<Dim>(ceil_div(tile_.width(), tiles), kCacheLine / size_of(dtype_)));
    const Value tile =
        builder.apply(Opcode::Div, {builder.sub(rows.begin, block.rows.begin), builder.integer(tile_.rows)});
    const Value share = builder.mul(step, length(block.depth));
    const Value start = builder.min(builder.mul(tile, share), builder.sub(size, share));
    return {builder.add(builder.select(ends, next_columns, size), start), step};
  }

  /// A packed operand comes from the second-level cache. One in place comes from memory, a block of the depth ahead.
  Prefetch prefetch_for(const TileProduct& product) {
    const Matrix& right = product.right;
    const bool is_packed = tiling_.right_packing != Packing::None;
    const Value steps = is_packed ? builder.integer(kStepsAhead) : product.depth;
    return {builder.mul(steps, right.depth_pitch), is_packed ? 1 : 2};
  }

  /// One tile's rows, across the block: whole tiles, and then single vectors.
  void multiply_rows(const Block& block, const TileProduct& across, const Sums& sums) {
    const bool is_packed = copies(tiling_.right_packing);
    const Value count = length(block.columns);
    const Value width = builder.integer(tile_.width());
    const Value readable = is_packed ? builder.add(count, builder.integer(tile_.lanes - 1)) : count;
    const Value middle = builder.mul(builder.apply(Opcode::Div, {readable, width}), width);
    builder.loop(builder.integer(0), middle, width, [&](Value column) {
      TileProduct product = across;
      product.right.offset = builder.add(across.right.offset, builder.mul(column, across.right.line_pitch));
      product.prefetch = prefetch_for(product);
      if (across.lookout.first) product.lookout.first = builder.add(product.right.offset, across.lookout.first);
      add_tile(tile_, multiply_tile(builder, tile_, product), block.is_first, sums, column);
    });
    if (is_packed && tile_.vectors == 1) return;
    const RegisterTile narrow{tile_.rows, 1, tile_.lanes};
    const Value last_panel = builder.add(across.right.offset, builder.mul(middle, across.right.line_pitch));
    builder.loop(middle, count, builder.integer(tile_.lanes), [&](Value column) {
      TileProduct product = across;
      product.lookout = {};
      product.right.offset = builder.add(last_panel, builder.sub(column, middle));
      if (!is_packed)
        product.mask = builder.less(builder.ramp({DType::I32, tile_.lanes}),
                                    builder.convert(builder.sub(count, column), DType::I32));
      add_tile(narrow, multiply_tile(builder, narrow, product), block.is_first, sums, column);
    });
  }

  void add_tile(RegisterTile tile, const std::vector<Value>& vectors, Value is_first, const Sums& sums, Value column) {
    const auto write = [&](bool adds) {
      Value row = builder.add(sums.offset, column);
      for (auto vector = vectors.begin(); vector != vectors.end(); row = builder.add(row, sums.pitch)) {
        for (int first = 0; first < tile.width(); first += tile.lanes, ++vector) {
          const Value offset = builder.add(row, builder.integer(first));
          builder.store(sums.buffer, offset,
                        adds ? builder.add(builder.load(sums.buffer, offset, tile.lanes), *vector) : *vector);
        }
      }
    };
    builder.when(is_first, [&] { write(false); });
    builder.when(builder.apply(Opcode::Not, {is_first}), [&] { write(true); });
  }

  void finish_rows(Span rows, Span columns, const Sums& sums) {
    finish(tiling_.product.sum, down_, rows, across_, columns, tile_.width() & -tile_.width(),
           [&](Value row, Value column, int lanes) {
             return builder.load(sums.buffer,
                                 builder.add(builder.add(sums.offset, builder.mul(row, sums.pitch)), column), lanes);
           });
  }

  const ProductTiling& tiling_;
  RegisterTile tile_;
  DType dtype_;
  Walk batch_;
  Walk down_;
  Walk across_;
};

/// Whether every access, though perhaps not every condition, walks the two loops as one.
bool is_contiguous_across(const Nest& nest, LoopId outer, LoopId inner) {
  const kernel::Expressions& exprs = nest.exprs;
  const auto agrees = [&](const kernel::Index& index) {
    const std::optional<Dim> step = exprs.stride(index, inner);
    return step && exprs.stride(index, outer) == *step * exprs.extent(inner);
  };
  for (ExprId id = 0; id < exprs.size(); ++id)
    if (exprs[id].kind == kernel::ExprKind::Load && !agrees(exprs[id].index)) return false;
  return std::ranges::all_of(nest.stores, agrees, &kernel::Store::index);
}

/// A padded convolution's windows run on from one row of an image to the next. Joining the two fills the vectors.
std::optional<Nest> join_image_rows(const Nest& nest, const kernel::Contraction& product) {
  for (const std::vector<LoopId>* side : {&product.left_only, &product.right_only})
    if (side->size() > 1 && is_contiguous_across(nest, side->end()[-2], side->back()))
      return join_rows(nest, side->end()[-2], side->back());
  return std::nullopt;
}

std::string describe(const ProductTiling& tiling, const kernel::Features& features) {
  const auto packed = (copies(tiling.left_packing) ? 1 : 0) + (copies(tiling.right_packing) ? 1 : 0);
  return format("{} x {} register tiles{} in blocks of {} x {} x {}, packing {}{}", tiling.tile.rows,
                tiling.tile.width(), features.bfloat16_pairs ? " of bfloat16 pairs" : "",
                std::min(tiling.row_block, tiling.rows()), std::min(tiling.column_block, tiling.columns()),
                tiling.depth_block,
                packed == 0   ? "nothing"
                : packed == 1 ? "one operand"
                              : "both operands",
                tiling.parts() > 1 ? format(", with sums in {} parts", tiling.parts()) : "");
}

Schedule stages_of(const Backend& backend, const Nest& nest, const ProductTiling& tiling,
                   const kernel::Features& features) {
  Schedule schedule{.method = describe(tiling, features)};
  {
    kernel::Builder builder(features);
    kernel::Parameters parameters(builder);
    Product blocks(builder, parameters, nest, tiling);
    blocks.multiply();
    const Launch launch{.tasks = ceil_div(tiling.units(), tiling.units_per_task),
                        .scratch_bytes = blocks.scratch_bytes(),
                        .parallel = tiling.cycles > kParallelCycles};
    schedule.stages.push_back(backend.stage_of(parameters.finish("thor_product", launch)));
  }
  if (tiling.parts() > 1) {
    kernel::Builder builder(features);
    kernel::Parameters parameters(builder);
    const Dim tasks = Product(builder, parameters, nest, tiling).combine();
    schedule.stages.push_back(
        backend.stage_of(parameters.finish("thor_combine", {.tasks = tasks, .parallel = tasks > 4})));
    schedule.workspace_bytes =
        PartialSums(tiling).plane * tiling.parts() * tiling.batch * size_of(nest.exprs[tiling.product.sum].dtype);
  }
  return schedule;
}

}  // namespace

std::optional<Schedule> schedule_product(const Backend& backend, Nest nest, kernel::Contraction product, Isa isa,
                                         kernel::Features features) {
  if (product.right_only.empty()) product = product.swapped();
  if (product.right_only.empty()) return std::nullopt;
  if (product.left_only.empty()) {
    const Operand matrix(nest.exprs, product.right, product.right_only, product.summed, 1);
    if (!matrix.is_plain || matrix.side_stride != 1) return std::nullopt;
    product.left_only = {nest.exprs.add_loop(1)};
  }
  if (const std::optional<Nest> joined = join_image_rows(nest, product))
    if (const auto same = find_contraction(*joined)) return schedule_product(backend, *joined, *same, isa, features);
  std::optional<PairedProduct> paired = pair_bfloat16(nest, product);
  features.bfloat16_pairs = paired && prefers_bfloat16_pairs(isa);
  if (features.bfloat16_pairs) std::tie(nest, product) = std::tie(paired->nest, paired->product);
  const ProductTiling tiling = tile_product(nest, product, isa, thread_count());
  if (!repays_turning_once(tiling)) return stages_of(backend, nest, tiling, features);

  product = tiling.product;
  const Nest turning = turn_left_operand(nest, product);
  Schedule schedule = stages_of(backend, nest, tile_product(nest, product, isa, thread_count()), features);
  schedule.stages.insert(schedule.stages.begin(), backend.schedule({&turning, 1}, {}).stages.at(0));
  for (Stage& stage : schedule.stages)
    for (Argument& argument : stage.arguments)
      if (argument.kind == Argument::Kind::Buffer && argument.value == kTurnedBuffer)
        argument = {Argument::Kind::Workspace, schedule.workspace_bytes};
  schedule.workspace_bytes += turning.row_count() * size_of(nest.exprs[product.sum].dtype);
  schedule.method += ", after turning one";
  return schedule;
}

}  // namespace thor::cpu
