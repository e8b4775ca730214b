#pragma once

#include <optional>
#include <vector>

#include "cpu/schedule/vectorization.h"
#include "nest/evaluator.h"

namespace thor::cpu {

using kernel::Value;

enum class CacheLevel : uint8_t { First = 1, Second = 2 };

/// An evaluator that moves vectors the way a CPU does best: reversed and short strides become whole-vector accesses
/// with shuffles, and large results bypass the cache.
class VectorAccess : public kernel::Evaluator {
 public:
  VectorAccess(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, bool streams);

 protected:
  Value load(ExprId id) override;
  /// Evaluates every value, then stores them.
  void store_all(const StoreGroup& stores);
  /// Asks for what the load `id` will read `distance` elements further on.
  void prefetch(ExprId id, Value distance, CacheLevel level);
  /// Whether the load `id` walks memory that no other row reads, and is the first of its neighbours to get there.
  bool leads_a_stream(ExprId id) const;

  bool prefetches_loads = true;  ///< Whether each load runs ahead of itself.
  /// If set, the vector loop is too short to run ahead in, and prefetches look one step along this loop instead.
  std::optional<LoopId> prefetch_along;

 private:
  Value prefetch_distance(const kernel::Index& index, DType dtype);
  Value load_reversed(const kernel::Expr& expr);
  Value load_strided(const kernel::Expr& expr, int stride);
  void store_interleaved(const StoreGroup& fields);
  Value piece_mask(int piece, int stride, int gap);

  void prefetch_lines(Value buffer, Value offset, int elements, CacheLevel level);

  Value streams_;
};

}  // namespace thor::cpu
