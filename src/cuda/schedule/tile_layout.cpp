#include <algorithm>
#include <cstdlib>

#include "cuda/schedule/layout.h"
#include "support/arithmetic.h"

namespace thor::cuda {

using namespace kernel;

namespace {

constexpr int kSectorBytes = 32;
constexpr int kCacheLineBytes = 128;
constexpr int kLargestTile = 64 * 64;
/// Bounds on what one block holds in shared memory, and on one thread's code in additions.
constexpr int kMaxTurnedBytes = 16 * 1024;
constexpr int kMaxThreadCost = 1024;
constexpr int kMaxSteps = 8;

/// Whether threads would share sectors along some row, but not along the last.
bool runs_across(const Nest& nest, const Access& access) {
  if (!access.fastest || access.fastest == nest.rows.back()) return false;
  const Dim own_stride = std::abs(nest.exprs.stride(access.index, *access.fastest).value_or(kSectorBytes));
  const Dim last_stride = std::abs(nest.exprs.stride(access.index, nest.rows.back()).value_or(0));
  return last_stride > own_stride && own_stride * size_of(access.dtype) < kSectorBytes;
}

}  // namespace

std::optional<Layout> tile_layout(const Nest& nest, const std::vector<Access>& accesses, const Tuning& tuning) {
  const Expressions& exprs = nest.exprs;
  const Access* largest = nullptr;
  for (const Access& access : accesses)
    if (runs_across(nest, access) && (!largest || access.bytes > largest->bytes)) largest = &access;
  if (!largest) return std::nullopt;

  TileLayout tile{.along = {nest.rows.back()}, .across = {*largest->fastest}};
  std::vector<Access> turned;
  std::vector<Access> direct;
  int turned_bytes = 0;
  for (size_t k = 0; k < accesses.size(); ++k) {
    const bool turns = accesses[k].fastest == tile.across.loop && runs_across(nest, accesses[k]);
    (turns ? turned : direct).push_back(accesses[k]);
    (turns ? turned : direct).back().bundle.clear();
    if (!turns) continue;
    tile.turned.push_back(k);
    turned_bytes += size_of(accesses[k].dtype);
  }
  tile.along.lanes = aligned_lanes(nest, direct, tile.along.loop);
  tile.across.lanes = aligned_lanes(nest, turned, tile.across.loop);

  const int longest_along = power_of_two(exprs.extent(tile.along.loop), kLargestTile);
  const int longest_across = power_of_two(exprs.extent(tile.across.loop), kLargestTile);
  if (longest_along * longest_across < kUsualBlockSize) return std::nullopt;
  int each = std::min({kLargestTile / kUsualBlockSize, longest_along * longest_across / kUsualBlockSize,
                       tuning.bytes_in_flight / size_of(largest->dtype),
                       kMaxSteps * std::min(tile.along.lanes, tile.across.lanes)});
  const int cost = code_cost(nest, ~LoopSet{0});
  while (each > 1 && (each * kUsualBlockSize * turned_bytes > kMaxTurnedBytes || each * cost > kMaxThreadCost))
    each /= 2;

  // As square as it can be. A short side is taken whole, and the other grows to make up for it.
  const int area = each * kUsualBlockSize;
  int side = 1;
  while (side * side < area) side *= 2;
  tile.along.size = std::min(longest_along, std::max(side, area / longest_across));
  tile.across.size = area / tile.along.size;

  Dim blocks = exprs.iterations(loop_set(nest.rows) & ~only(tile.along.loop) & ~only(tile.across.loop));
  for (TileLayout::Side* edge : {&tile.along, &tile.across}) {
    edge->lanes = std::min({edge->lanes, edge->size, each});
    // A cache line: in a longer run, the threads of a warp would meet in the same banks whatever the padding.
    edge->strip = std::min(edge->size, std::max(kWarpSize, kCacheLineBytes / size_of(largest->dtype)));
    blocks *= ceil_div(exprs.extent(edge->loop), edge->size);
  }
  return Layout{tile, blocks};
}

}  // namespace thor::cuda
