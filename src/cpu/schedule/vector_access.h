#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "cpu/schedule/reach.h"
#include "cpu/schedule/vectorization.h"
#include "nest/evaluator.h"

namespace thor::cpu {

using kernel::Value;

/// How far ahead to prefetch. The hardware's own prefetcher stops at each page and keeps too few lines in flight.
inline constexpr int kPrefetchBytes = 2048;

enum class CacheLevel : uint8_t { First = 1, Second = 2 };

/// Where accesses prefetch: by default, further along in memory.
struct Lookahead {
  bool loads = true;  ///< False where the row is already in the cache.
  /// If set, the vector loop ends too soon for that, and they look `steps` iterations ahead in this loop instead.
  std::optional<LoopId> loop;
  int steps = 1;
  CacheLevel level = CacheLevel::First;
  std::optional<LoopId> around;  ///< The innermost loop that is open and has no lanes.
};

/// An evaluator that moves vectors the way a CPU does best: reversed and short strides become whole-vector accesses
/// with shuffles, and large results bypass the cache.
class VectorAccess : public kernel::Evaluator {
 public:
  VectorAccess(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, Reach reach);

 protected:
  Value load(ExprId id) override;
  /// Evaluates every value, then stores them.
  void store_all(const StoreGroup& stores);
  /// Asks for what the load `id` will read `distance` elements further on.
  void prefetch(ExprId id, Value distance, CacheLevel level);
  /// Whether the load `id` walks memory that no other row reads, and is the first of its neighbours to get there.
  bool leads_a_stream(ExprId id) const;

  Lookahead lookahead;
  bool streams;  ///< Whether whole vectors are now stored past the cache.

 private:
  /// If `load` reads a row that an index picks, asks for the row that a later one does.
  bool prefetch_gathered_row(const kernel::Expr& load);
  Value prefetch_distance(const kernel::Index& index, DType dtype);
  Value reversed(Value vector);  ///< Absent if `vector` is.
  Value load_reversed(const kernel::Expr& expr);
  void store_reversed(const kernel::Store& target);
  Value load_strided(const kernel::Expr& expr, int stride);
  Value load_strided_where(const kernel::Expr& expr, int stride);
  /// One of the vectors that `fields` fill when they take turns.
  Value interleave(const std::vector<ExprId>& fields, int piece);
  void store_records(const StoreGroup& fields, const std::vector<Value>& pieces);
  Value piece_mask(int piece, int stride, int gap);

  void prefetch_lines(Value buffer, Value offset, int elements, CacheLevel level);

  // records.cpp
  bool is_same_in_every_lane(const std::vector<ExprId>& fields) const;
  bool are_alike(const std::vector<ExprId>& fields, std::set<std::vector<ExprId>>& seen) const;
  Value as_in_memory(const std::vector<ExprId>& fields, int piece, std::map<std::vector<ExprId>, Value>& known);
  /// The vectors that stores of consecutive fields write.
  std::vector<Value> record_pieces(const StoreGroup& stores);

  Reach reach_;
};

}  // namespace thor::cpu
