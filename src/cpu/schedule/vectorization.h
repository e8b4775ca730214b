#pragma once

#include <optional>
#include <vector>

#include "cpu/isa.h"
#include "cpu/schedule/turning.h"
#include "nest/nest.h"

namespace thor::cpu {

using kernel::ExprId;
using kernel::LoopId;
using kernel::Nest;
using kernel::StoreGroup;

/// What one iteration of a loop does.
struct LoopBody {
  std::vector<ExprId> roots;
  std::vector<StoreGroup> stores;
  size_t depth = 0;  ///< How many of the stores' own loops are open.

  static LoopBody of_rows(const Nest& nest) { return {roots_of(nest), group_stores(nest)}; }
  LoopBody inside(const StoreGroup& group) const { return {roots_of(group), {group}, depth + 1}; }
  kernel::LoopSet deeper_loops() const;
};

/// Whether a nest has so little work that any code will do. It then gets the most general, which other shapes share.
bool is_slight(const Nest& nest);

/// Decides which loop of a nest gets the vector lanes. Exactly one does on each path from the rows to a leaf: along a
/// contiguous row, say, but across rows that are short or strided. It takes the cheapest by instruction count.
class Vectorization {
 public:
  Vectorization(const Nest& nest, Isa isa);

  int lanes() const { return lanes_; }  ///< In one machine vector.
  bool has_masked_loads() const { return isa_ == Isa::Avx2 || isa_ == Isa::Avx512; }

  std::optional<LoopId> vector_row() const { return vector_row_; }
  const Turning& turning() const { return turning_; }
  /// For a loop inside the rows, with no vector loop around it.
  bool takes_lanes(LoopId loop, const LoopBody& body) const;
  /// Whether `loop` is so few vectors long that unrolling it, or compensating its sums, would cost more than its work.
  bool is_short(LoopId loop) const;
  /// Whether the main loop over `range` reaches its end. All passes over it agree, lest each multiply the kernels.
  bool is_whole(const kernel::Range& range) const;
  /// Whether the last vector over `range` moves back to end with it, and repeats some work in place of masking.
  bool overlaps(const kernel::Range& range) const;
  /// The lanes of the main vector loop: several machine vectors, whose chains of dependencies then overlap.
  int unrolled_lanes(LoopId loop, const LoopBody& body) const;
  /// If one masked step should cover the whole vector row, its lanes. Sums down the columns then read each line once.
  std::optional<int> spanning_lanes(int unrolled) const;

 private:
  struct Costs {
    double vector;
    double scalar;
  };
  Costs loop_costs(LoopId loop, const LoopBody& body) const;
  double body_cost(kernel::LoopSet loops, const LoopBody& body, std::optional<LoopId> vector) const;
  double access_cost(const kernel::Index& index, std::optional<LoopId> vector) const;
  double access_cost(const kernel::Expr& load, std::optional<LoopId> vector) const;
  double access_cost(const kernel::Store& store, std::optional<LoopId> vector) const;

  const Nest& nest_;
  Isa isa_;
  bool is_slight_;
  int lanes_;
  std::optional<LoopId> vector_row_;
  Turning turning_;
};

}  // namespace thor::cpu
