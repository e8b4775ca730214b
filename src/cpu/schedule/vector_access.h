#pragma once

#include <vector>

#include "cpu/schedule/vectorization.h"
#include "nest/evaluator.h"

namespace thor::cpu {

using kernel::Value;

/// An evaluator that moves vectors the way a CPU does best: reversed and short strides become whole-vector accesses
/// with shuffles, and large results bypass the cache.
class VectorAccess : public kernel::Evaluator {
 public:
  VectorAccess(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, bool streams);

 protected:
  Value load(ExprId id) override;
  /// Evaluates every value, then stores them.
  void store_all(const StoreGroup& stores);

 private:
  Value load_reversed(const kernel::Expr& expr);
  Value load_strided(const kernel::Expr& expr, int stride);
  void store_interleaved(const StoreGroup& fields);
  void store_contiguous(const kernel::Store& target, Value elements, int width);

  Value streams_;
};

}  // namespace thor::cpu
