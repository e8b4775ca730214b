#include <algorithm>
#include <bit>

#include "cuda/schedule/section.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// The length of a tile's lines in shared memory. The padding puts the elements of a column in different banks.
int pitch(DType dtype) { return kTileSize + std::max(1, 4 / size_of(dtype)); }

class TileEvaluator final : public SectionEvaluator {
 public:
  TileEvaluator(const Section& section, const TileLayout& layout)
      : SectionEvaluator(section),
        load_loop_(layout.load_loop),
        store_loop_(nest.rows.back()),
        lines_at_once_(section.block_size / kTileSize) {
    for (const ExprId load : layout.staged) {
      const DType dtype = exprs[load].dtype;
      const Value tile = section.shared.tile(dtype, kTileSize * pitch(dtype), static_cast<int>(tiles_.size()));
      if (tile) tiles_.push_back({load, tile});
    }
  }

  void run() {
    std::vector<Axis> axes;
    for (const LoopId row : nest.rows)
      if (row != load_loop_ && row != store_loop_) axes.push_back({row});
    const size_t outer = axes.size();
    axes.insert(axes.end(), {{load_loop_, kTileSize}, {store_loop_, kTileSize}});
    const std::vector<Value> starts = starts_of(item_at(1, integer(0)), axes);
    load_start_ = starts[outer];
    store_start_ = starts[outer + 1];

    for (size_t k = 0; k < outer; ++k) bind({.loop = axes[k].loop, .first = starts[k]});
    for_each_line([&](Value line, Value column) { fill(column, line); });
    builder.barrier();
    for_each_line([&](Value line, Value column) { drain(line, column); });
    for (size_t k = 0; k < outer; ++k) unbind();
  }

 private:
  struct Tile {
    ExprId load;
    Value array;
  };

  /// Each warp takes whole lines of the tile, a thread for each column.
  void for_each_line(const std::function<void(Value line, Value column)>& body) {
    const Value thread = to_index(builder.special(Opcode::ThreadId));
    const Value column = builder.apply(Opcode::And, {thread, integer(kTileSize - 1)});
    const Value first = builder.apply(Opcode::Shr, {thread, integer(std::countr_zero<unsigned>(kTileSize))});
    for (int line = 0; line < kTileSize; line += lines_at_once_) body(builder.add(first, integer(line)), column);
  }

  void at(Value load_place, Value store_place, const std::function<void()>& body) {
    const Value along_loads = builder.add(load_start_, load_place);
    const Value along_stores = builder.add(store_start_, store_place);
    bind({.loop = load_loop_, .first = along_loads, .active = builder.less(along_loads, extent(load_loop_))});
    bind({.loop = store_loop_, .first = along_stores, .active = builder.less(along_stores, extent(store_loop_))});
    body();
    unbind();
    unbind();
  }

  Value cell(const Tile& tile, Value load_place, Value store_place) {
    return builder.add(builder.mul(store_place, integer(pitch(exprs[tile.load].dtype))), load_place);
  }

  void fill(Value load_place, Value store_place) {
    at(load_place, store_place, [&] {
      for (const Tile& tile : tiles_) builder.store(tile.array, cell(tile, load_place, store_place), value(tile.load));
    });
  }

  void drain(Value load_place, Value store_place) {
    at(load_place, store_place, [&] {
      for (const Tile& tile : tiles_)
        define(tile.load, builder.load(tile.array, cell(tile, load_place, store_place), 1));
      const StoreGroup stores = group_stores(nest).front();
      store_all(stores, values_of(stores));
    });
  }

  LoopId load_loop_;
  LoopId store_loop_;
  int lines_at_once_;
  std::vector<Tile> tiles_;
  Value load_start_;
  Value store_start_;
};

}  // namespace

void lower(const Section& section, const TileLayout& layout) { TileEvaluator(section, layout).run(); }

}  // namespace thor::cuda
