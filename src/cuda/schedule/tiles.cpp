#include <algorithm>
#include <array>
#include <bit>

#include "cuda/schedule/section.h"

namespace thor::cuda {

using namespace kernel;

namespace {

using Side = TileLayout::Side;

/// Where a cell lies on `side` and on the `other`, when cells are counted in strips along `side`.
std::pair<int, int> position_of(int cell, const Side& side, const Side& other) {
  return {cell % side.strip + cell / (side.strip * other.size) * side.strip, cell / side.strip % other.size};
}

/// How many turns shared memory takes to serve a warp whose threads move along `side`. Cells are `step` elements apart
/// along it, and `line_step` from one line to the next.
int bank_conflicts(const Side& side, const Side& other, int step, int line_step, int element_bytes) {
  constexpr int kBanks = 32;
  const int threads = std::min(kWarpSize, 4 * kBanks / element_bytes);
  int worst = 1;
  for (int lane = 0; lane < side.lanes; ++lane) {
    std::array<int, kBanks> requests{};
    std::vector<int> words;
    for (int thread = 0; thread < threads; ++thread) {
      const auto [place, line] = position_of(thread * side.lanes + lane, side, other);
      const int word = (place * step + line * line_step) * element_bytes / 4;
      if (std::ranges::find(words, word) != words.end()) continue;
      words.push_back(word);
      worst = std::max(worst, ++requests[word % kBanks]);
    }
  }
  return worst;
}

/// A tile in shared memory. Its lines run along its longer side, and are padded so that either side spreads over banks.
struct TileShape {
  int along_step = 1;
  int across_step = 1;
  int elements = 0;
};

TileShape padded_shape(const TileLayout& layout, int element_bytes) {
  const bool along_is_longer = layout.along.size >= layout.across.size;
  const Side& line = along_is_longer ? layout.along : layout.across;
  const Side& column = along_is_longer ? layout.across : layout.along;
  const auto conflicts = [&](int pitch) {
    const int in_lines = bank_conflicts(line, column, 1, pitch, element_bytes);
    const int in_columns = bank_conflicts(column, line, pitch, 1, element_bytes);
    return std::pair(std::max(in_lines, in_columns), in_lines + in_columns);
  };
  int pitch = line.size;
  auto fewest = conflicts(pitch);
  for (int longer = line.size + 1; longer <= line.size + 64 / element_bytes && fewest.first > 1; ++longer) {
    if (const auto found = conflicts(longer); found < fewest) {
      pitch = longer;
      fewest = found;
    }
  }
  return {along_is_longer ? 1 : pitch, along_is_longer ? pitch : 1, pitch * column.size};
}

class TileEvaluator final : public SectionEvaluator {
 public:
  TileEvaluator(const Section& section, const TileLayout& layout) : SectionEvaluator(section), layout_(layout) {
    for (const size_t position : layout.turned) {
      const Access& access = accesses()[position];
      const TileShape shape = padded_shape(layout, size_of(access.dtype));
      const auto ordinal = static_cast<int>(loads_.size() + stores_.size());
      if (const Value array = section.shared.tile(access.dtype, shape.elements, ordinal))
        (access.store ? stores_ : loads_).push_back({&access, shape, array});
    }
  }

  void run() {
    std::vector<Axis> axes;
    for (const LoopId row : nest.rows)
      if (row != layout_.across.loop && row != layout_.along.loop) axes.push_back({row});
    const size_t outer = axes.size();
    for (const Side& side : {layout_.across, layout_.along}) axes.push_back({side.loop, {side.size}});
    const std::vector<Value> starts = starts_of(item_at(1, integer(0)), axes);
    across_start_ = starts[outer];
    along_start_ = starts[outer + 1];

    for (size_t k = 0; k < outer; ++k) bind({.loop = axes[k].loop, .first = starts[k]});
    const std::vector<Loaded> direct = fill();
    compute(direct);
    drain();
    for (size_t k = 0; k < outer; ++k) unbind();
  }

 private:
  struct Tile {
    const Access* access;
    TileShape shape;
    Value array;
  };

  /// Issues every load, and puts those that are turned in shared memory. Returns the others.
  std::vector<Loaded> fill() {
    std::vector<ExprId> turned;
    for (const Tile& tile : loads_) turned.push_back(tile.access->load);
    std::vector<ExprId> others = early_loads(~LoopSet{0});
    std::erase_if(others, [&](ExprId load) { return std::ranges::find(turned, load) != turned.end(); });

    std::vector<Loaded> staged;
    std::vector<Loaded> direct;
    sweep(layout_.across, [&](int) { staged.push_back(fetch(turned)); });
    sweep(layout_.along, [&](int) { direct.push_back(fetch(others)); });
    sweep(layout_.across, [&](int step) {
      adopt(staged[step]);
      for (const Tile& tile : loads_) write(tile, value(tile.access->load));
    });
    if (!loads_.empty()) builder.barrier();
    return direct;
  }

  void compute(const std::vector<Loaded>& direct) {
    StoreGroup stores = group_stores(nest).front();
    for (const Tile& tile : stores_) std::erase(stores, tile.access->store);
    sweep(layout_.along, [&](int step) {
      adopt(direct[step]);
      for (const Tile& tile : loads_) define(tile.access->load, read(tile));
      for (const Tile& tile : stores_) write(tile, value(tile.access->store->value));
      store_all(stores, values_of(stores));
    });
  }

  void drain() {
    if (stores_.empty()) return;
    builder.barrier();
    sweep(layout_.across, [&](int) {
      for (const Tile& tile : stores_) store(*tile.access->store, read(tile));
    });
  }

  /// Covers the tile, with neighbouring threads along `side`.
  void sweep(const Side& side, const std::function<void(int step)>& body) {
    const bool is_along = side.loop == layout_.along.loop;
    const Side& other = is_along ? layout_.across : layout_.along;
    const Value own = builder.mul(to_index(builder.special(Opcode::ThreadId)), integer(side.lanes));
    const auto bits = [&](int below, int count) {
      const Value shifted = builder.apply(Opcode::Shr, {own, integer(std::countr_zero<unsigned>(below))});
      return builder.apply(Opcode::And, {shifted, integer(count - 1)});
    };
    // As `position_of`. Every size is a power of two, so a thread's position and a step's add up.
    const Value own_strip = bits(side.strip * other.size, side.size / side.strip);
    const Value own_place = builder.add(bits(1, side.strip), builder.mul(own_strip, integer(side.strip)));
    const int at_once = kUsualBlockSize * side.lanes;
    for (int step = 0; step < side.size * other.size / at_once; ++step) {
      const auto [places_passed, lines_passed] = position_of(step * at_once, side, other);
      const Value place = builder.add(own_place, integer(places_passed));
      const Value line = builder.add(bits(side.strip, other.size), integer(lines_passed));
      along_place_ = is_along ? place : line;
      across_place_ = is_along ? line : place;
      enter(other.loop, 1, line);
      enter(side.loop, side.lanes, place);
      body(step);
      unbind();
      unbind();
    }
  }

  void enter(LoopId loop, int lanes, Value place) {
    const Value first = builder.add(loop == layout_.along.loop ? along_start_ : across_start_, place);
    bind_vector({loop}, {lanes}, first, {.may_end = true});
  }

  Value cells(const Tile& tile) {
    const Value first = builder.add(builder.mul(along_place_, integer(tile.shape.along_step)),
                                    builder.mul(across_place_, integer(tile.shape.across_step)));
    if (lanes() == 1) return first;
    const int step = vector_binding()->loop == layout_.along.loop ? tile.shape.along_step : tile.shape.across_step;
    return builder.add(first, builder.mul(builder.ramp({index_dtype, lanes()}), integer(step)));
  }

  Value read(const Tile& tile) { return builder.load(tile.array, cells(tile), lanes()); }
  void write(const Tile& tile, Value value) { builder.store(tile.array, cells(tile), value); }

  const TileLayout& layout_;
  std::vector<Tile> loads_;
  std::vector<Tile> stores_;
  Value along_start_;
  Value across_start_;
  Value along_place_;  ///< Within the tile, during a sweep.
  Value across_place_;
};

}  // namespace

void lower(const Section& section, const TileLayout& layout) { TileEvaluator(section, layout).run(); }

}  // namespace thor::cuda
