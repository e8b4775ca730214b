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
/// It finds the other product, if there is one, after `*score`.
struct Scaled {
  f64 scale;

  template <typename Sum>
  __device__ __forceinline__ void apply(int /*batch*/, int /*query*/, int /*key*/, bool /*inside*/, Sum* score) const {
    *score *= Sum(scale);
  }
};

/// Scores go through a softmax. A generated struct in its place stores what it makes of each row's peak and total.
struct Normalised {
  i64 unused;

  __device__ __forceinline__ void record(int /*batch*/, int /*query*/, int, bool /*inside*/,
                                         void* /*statistics*/) const {}
};

/// Scores are the weights themselves, as in attention's gradients.
struct Unnormalised {
  i64 unused;
};

/// Stands for the query and the key of a product that the scores lack.
struct Absent {
  static constexpr bool kAlongDepth = true;
  i64 unused;
};

struct AttentionShape {
  i64 batches, queries, keys;
  i64 depth, other_depth;  ///< Of a query or key, in each product.
  i64 width;               ///< Of a value.
};

/// `epilogue(softmax(score(query * key)) * value)` for each of a batch, without the matrix of scores. A block takes a
/// tile of queries and `kWidth` of the values' columns, and walks the keys in their band; each warp keeps its own rows,
/// so the softmax needs no barrier. Values arrive while the keys are multiplied, and the next keys while the values
/// are. If `kIsDeep`, queries and keys are longer than `kDepth` and go through their tiles in pieces.
template <typename Math, int kDepth, bool kIsDeep, int kWidth, typename Query, typename Key, typename OtherQuery,
          typename OtherKey, typename Value, typename Score, typename Filter, typename Rows, typename Epilogue>
struct Attention {
  static constexpr bool kHasOther = !kSame<OtherQuery, Absent>, kHasSoftmax = !kSame<Rows, Unnormalised>;
  static constexpr AttentionTile kTile = attention_tile(kSharedBytesPerBlock, Math::kArithmetic,
                                                        kHasOther ? 2 * kDepth : kDepth, kWidth, kSame<Score, Scaled>);
  static constexpr int kThreads = kTile.threads;
  static constexpr int kBlocks = 2;

  struct Arguments {
    AttentionShape shape;
    Band band;
    Query query;
    Key key;
    OtherQuery other_query;
    OtherKey other_key;
    Value value;
    Score score;
    Filter filter;
    Rows rows;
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
      Scores scores, others;
      block.multiply_keys(scores, others, key);

      await_copies<0>();
      next = next_tile(key + kKeys);
      if (next < end) {
        if constexpr (kIsDeep) block.fetch_queries(0);
        block.fetch_keys(next, 0);
      }
      commit_copies();
      block.for_each(key, [&](int query, int own_key, int i, int j) {
        Sum products[] = {scores.at[i][j], others.at[i][j]};
        arguments.score.apply(block.batch, query, own_key, (query < queries) & (own_key < keys), products);
        scores.at[i][j] = products[0];
      });
      if (key < open_begin || key + kKeys > open_end) {
        block.for_each(key, [&](int query, int own_key, int i, int j) {
          if ((own_key < band.begin_of(query)) | (own_key >= min(keys, band.end_of(query))))
            scores.at[i][j] = kHasSoftmax ? minus_infinity<Sum>() : 0;
        });
      }
      if constexpr (kHasSoftmax) softmax.weigh(scores, sums);
      block.multiply_values(sums, scores);
    }
    await_copies<0>();

    if constexpr (kHasSoftmax) {
      softmax.normalise(sums, [&](int row, Sum* statistics) {
        row += block.row + warp_row();
        const bool is_first = (block.column == 0) & (Scores::first_column() == 0);
        arguments.rows.record(block.batch, row, 0, is_first & (row < queries), statistics);
      });
    }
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
  using OtherQueryTile = SharedTile<Math, kRows, kHasOther ? kDepth : 0, OtherQuery::kAlongDepth>;
  using OtherKeyTile = SharedTile<Math, kKeys, kHasOther ? kDepth : 0, OtherKey::kAlongDepth>;
  using ValueTile = SharedTile<Math, kWidth, kKeys, Value::kAlongDepth>;
  using WeightTile = SharedTile<Math, kWarpRows, kKeys, true>;  ///< One for each warp.

  static __device__ __forceinline__ int warp_row() { return threadIdx.x / kWarpSize * kWarpRows; }

  struct Block {
    const Arguments& arguments;
    int batch, row, column;
    QueryTile queries{dynamic_shared<char>()};
    KeyTile keys{queries.memory + QueryTile::kBytes};
    OtherQueryTile other_queries{keys.memory + KeyTile::kBytes};
    OtherKeyTile other_keys{other_queries.memory + OtherQueryTile::kBytes};
    ValueTile values{other_keys.memory + OtherKeyTile::kBytes};

    template <typename Operand, typename Tile>
    static __device__ __forceinline__ void fetch(const Operand& operand, Tile tile, const Window& window) {
      if constexpr (!kSame<Operand, Absent>) TileLoader<Operand, Tile, kThreads>::load(operand, tile, window);
    }

    __device__ __forceinline__ void fetch_queries(int depth) const {
      const AttentionShape& shape = arguments.shape;
      fetch(arguments.query, queries, {batch, row, int(shape.queries), depth, int(shape.depth)});
      fetch(arguments.other_query, other_queries, {batch, row, int(shape.queries), depth, int(shape.other_depth)});
    }

    __device__ __forceinline__ void fetch_keys(int key, int depth) const {
      const AttentionShape& shape = arguments.shape;
      fetch(arguments.key, keys, {batch, key, int(shape.keys), depth, int(shape.depth)});
      fetch(arguments.other_key, other_keys, {batch, key, int(shape.keys), depth, int(shape.other_depth)});
    }

    __device__ __forceinline__ void fetch_values(int key) const {
      fetch(arguments.value, values, {batch, column, int(arguments.shape.width), key, int(arguments.shape.keys)});
    }

    __device__ __forceinline__ void multiply_keys(Scores& scores, Scores& others, int key) const {
      if constexpr (kDepth > 0) {
#pragma unroll 1
        for (int depth = kDepth;; depth += kDepth) {
          Math::multiply(scores, queries, warp_row(), keys, 0);
          if constexpr (kHasOther) Math::multiply(others, other_queries, warp_row(), other_keys, 0);
          if (!kIsDeep || depth >= max(int(arguments.shape.depth), int(arguments.shape.other_depth))) break;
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

    /// Calls `visit(query, key, i, j)` for each of this lane's scores, which is `at[i][j]`.
    template <typename Visit>
    __device__ __forceinline__ void for_each(int key, Visit visit) const {
      const int first_query = row + warp_row() + Scores::first_row(), first_key = key + Scores::first_column();
#pragma unroll
      for (int i = 0; i < Scores::kRows; ++i) {
#pragma unroll
        for (int j = 0; j < Scores::kColumns; ++j)
          visit(first_query + Scores::row_step(i), first_key + Scores::column_step(j), i, j);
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
