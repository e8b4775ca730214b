#pragma once

#include "band.cuh"
#include "config.h"
#include "fma.cuh"
#include "matrix.cuh"
#include "softmax.cuh"
#include "tensor_cores.cuh"
#include "tile_loader.cuh"

namespace thor {

/// The plain score. A generated one may use the coordinates, and read memory if they are `inside` the score matrix.
struct Scaled {
  f64 scale;

  template <typename Sum>
  __device__ __forceinline__ void apply(int /*batch*/, int /*query*/, int /*key*/, bool /*inside*/, Sum* score) const {
    *score *= Sum(scale);
  }
};

/// Stands for the query and the key of scores that hold no product.
struct Absent {
  static constexpr bool kAlongDepth = true;
  i64 unused;
};

struct AttentionShape {
  i64 batches, queries, keys;
  i64 depth;  ///< Of a query or key.
  i64 width;  ///< Of a value.
};

/// `epilogue(softmax(score(query * key)) * value)` for each of a batch, without the matrix of scores. A block takes a
/// tile of queries and `kWidth` of the values' columns, and walks the keys in their band; each warp keeps its own rows,
/// so the softmax needs no barrier. Values arrive while the keys are multiplied, and the next keys while the values
/// are. If `kIsDeep`, queries and keys are longer than `kDepth` and go through their tiles in pieces.
template <typename Math, int kDepth, bool kIsDeep, int kWidth, typename Query, typename Key, typename Value,
          typename Score, typename Filter, typename Epilogue>
struct Attention {
  static constexpr AttentionTile kTile =
      attention_tile(kSharedBytesPerBlock, Math::kArithmetic, kDepth, kWidth, kSame<Score, Scaled>);
  static constexpr int kThreads = kTile.threads;
  static constexpr int kBlocks = 2;

  struct Arguments {
    AttentionShape shape;
    Band band;
    Query query;
    Key key;
    Value value;
    Score score;
    Filter filter;
    Epilogue epilogue;
  };

  static __device__ __forceinline__ void run(const Arguments& arguments) {
    const Block block = make_block(arguments);
    const int queries = arguments.shape.queries, keys = arguments.shape.keys;
    const bool may_skip = arguments.band.holds(block.batch);
    const Band band = may_skip ? arguments.band : Band{0, 0, keys, 0};
    // Some query of the tile sees each key in [begin, end), and all of them see those in [open_begin, open_end).
    const int top = block.row, bottom = min(top + kRows, queries) - 1;
    const int begin = max(0, min(band.begin_of(top), band.begin_of(bottom))) / kKeys * kKeys;
    const int end = min(keys, max(band.end_of(top), band.end_of(bottom)));
    const int open_begin = max(band.begin_of(top), band.begin_of(bottom));
    const int open_end = min(keys, min(band.end_of(top), band.end_of(bottom)));

    Sums sums;
    OnlineSoftmax<Scores> softmax;
    const auto next_tile = [&](int key) {
      while (may_skip && key < end && block.is_filtered_out(key)) key += kKeys;
      return key;
    };
    int next = next_tile(begin);
    block.fetch_queries(0);
    block.fetch_keys(next, 0);
    commit_copies();
#pragma unroll 1
    while (next < end) {
      const int key = next;
      await_copies<0>();
      block.fetch_values(key);
      commit_copies();
      Scores scores;
      block.multiply_keys(scores, key);

      await_copies<0>();
      next = next_tile(key + kKeys);
      if (next < end) {
        if constexpr (kIsDeep) block.fetch_queries(0);
        block.fetch_keys(next, 0);
      }
      commit_copies();
      block.for_each(scores, key, [&](int query, int own_key, Sum& score) {
        arguments.score.apply(block.batch, query, own_key, (query < queries) & (own_key < keys), &score);
      });
      if (key < open_begin || key + kKeys > open_end) {
        block.for_each(scores, key, [&](int query, int own_key, Sum& score) {
          if ((own_key < band.begin_of(query)) | (own_key >= min(keys, band.end_of(query))))
            score = minus_infinity<Sum>();
        });
      }
      softmax.weigh(scores, sums);
      block.multiply_values(sums, scores);
    }
    await_copies<0>();

    softmax.normalise(sums);
    sums.template drain<Epilogue::kLanes>(dynamic_shared<char>(), [&](int row, int column, Sum* results) {
      row += block.row + warp_row();
      column += block.column;
      const bool inside = (row < queries) & (column < int(arguments.shape.width));
      arguments.epilogue.finish(block.batch, row, column, inside, results);
    });
  }

 private:
  static constexpr int kRows = kTile.rows, kKeys = kTile.keys, kWarpRows = kTile.warp_rows;
  using Sum = typename Math::Sum;
  using Scores = Accumulator<Math, kWarpRows, kKeys>;
  using Sums = Accumulator<Math, kWarpRows, kWidth>;
  using QueryTile = SharedTile<Math, kRows, kDepth, Query::kAlongDepth>;
  using KeyTile = SharedTile<Math, kKeys, kDepth, Key::kAlongDepth>;
  using ValueTile = SharedTile<Math, kWidth, kKeys, Value::kAlongDepth>;
  using WeightTile = SharedTile<Math, kWarpRows, kKeys, true>;  ///< One for each warp.

  static __device__ __forceinline__ int warp_row() { return threadIdx.x / kWarpSize * kWarpRows; }

  struct Block {
    const Arguments& arguments;
    int batch, row, column;
    QueryTile queries{dynamic_shared<char>()};
    KeyTile keys{queries.memory + QueryTile::kBytes};
    ValueTile values{keys.memory + KeyTile::kBytes};

    __device__ __forceinline__ void fetch_queries(int depth) const {
      const Window window{batch, row, int(arguments.shape.queries), depth, int(arguments.shape.depth)};
      if constexpr (kDepth > 0) TileLoader<Query, QueryTile, kThreads>::load(arguments.query, queries, window);
    }

    __device__ __forceinline__ void fetch_keys(int key, int depth) const {
      const Window window{batch, key, int(arguments.shape.keys), depth, int(arguments.shape.depth)};
      if constexpr (kDepth > 0) TileLoader<Key, KeyTile, kThreads>::load(arguments.key, keys, window);
    }

    __device__ __forceinline__ void fetch_values(int key) const {
      const Window window{batch, column, int(arguments.shape.width), key, int(arguments.shape.keys)};
      TileLoader<Value, ValueTile, kThreads>::load(arguments.value, values, window);
    }

    __device__ __forceinline__ void multiply_keys(Scores& scores, int key) const {
      if constexpr (kDepth > 0) {
#pragma unroll 1
        for (int depth = kDepth;; depth += kDepth) {
          Math::multiply(scores, queries, warp_row(), keys, 0);
          if (!kIsDeep || depth >= int(arguments.shape.depth)) break;
          __syncthreads();
          fetch_queries(depth);
          fetch_keys(key, depth);
          commit_copies();
          await_copies<0>();
        }
      }
    }

    __device__ __forceinline__ void multiply_values(Sums& sums, const Scores& weights) const {
      if constexpr (sizeof(typename Math::Element) == 2) {
        Math::multiply(sums, weights, values);
      } else {
        const WeightTile tile{values.memory + ValueTile::kBytes + threadIdx.x / kWarpSize * WeightTile::kBytes};
        weights.write(tile);
        __syncwarp();
        Math::multiply(sums, tile, 0, values, 0);
      }
    }

    /// Whether the filter keeps no score of the tile at `key`. A warp stops looking at the first that it finds.
    __device__ __forceinline__ bool is_filtered_out(int key) const {
      if constexpr (kSame<Filter, Unfiltered>) {
        return false;
      } else {
        bool is_kept = false;
#pragma unroll 1
        for (u32 place = threadIdx.x; place < kRows * kKeys && !__any_sync(kWholeWarp, is_kept); place += kThreads) {
          const int query = row + place / kKeys, own_key = key + place % kKeys;
          const bool inside = (query < int(arguments.shape.queries)) & (own_key < int(arguments.shape.keys));
          arguments.filter.keeps(batch, query, own_key, inside, &is_kept);
        }
        return !__syncthreads_or(is_kept);
      }
    }

    /// Calls `visit(query, key, score)` for this lane's scores.
    template <typename Visit>
    __device__ __forceinline__ void for_each(Scores& scores, int key, Visit visit) const {
      const int first_query = row + warp_row() + Scores::first_row(), first_key = key + Scores::first_column();
#pragma unroll
      for (int i = 0; i < Scores::kRows; ++i) {
#pragma unroll
        for (int j = 0; j < Scores::kColumns; ++j)
          visit(first_query + Scores::row_step(i), first_key + Scores::column_step(j), scores.at[i][j]);
      }
    }
  };

  /// Blocks that share keys are neighbours. The last queries come first, as a causal mask leaves them the most to do.
  static __device__ __forceinline__ Block make_block(const Arguments& arguments) {
    const u32 down = (u32(arguments.shape.queries) + kRows - 1) / kRows;
    const u32 across = (u32(arguments.shape.width) + kWidth - 1) / kWidth;
    const u32 batch = blockIdx.x / (down * across), tile = blockIdx.x % (down * across);
    return {arguments, int(batch), int((down - 1 - tile / across) * kRows), int(tile % across * kWidth)};
  }
};

}  // namespace thor
