#pragma once

#include <map>
#include <utility>
#include <vector>

#include "cuda/schedule/divisor.h"
#include "cuda/schedule/layout.h"
#include "cuda/schedule/shared_memory.h"
#include "nest/evaluator.h"

namespace thor::cuda {

/// One nest of a kernel, and where its code goes.
struct Section {
  kernel::Builder& builder;
  kernel::Parameters& parameters;
  SharedMemory& shared;
  const Tuning& tuning;
  const kernel::Nest& nest;
  int block_size;
  kernel::Value block;  ///< Counts from this section's first block.
};

void lower(const Section& section, const MapLayout& layout);
void lower(const Section& section, const TileLayout& layout);
void lower(const Section& section, const RowLayout& layout);

/// What the layouts have in common: finding a thread's rows and dividing (section.cpp), and reaching memory in wide,
/// early accesses (section_memory.cpp).
class SectionEvaluator : public kernel::Evaluator {
 public:
  explicit SectionEvaluator(const Section& section);

 protected:
  /// A row loop, taken a vector at a time.
  struct Axis {
    kernel::LoopId loop = 0;
    Vectors vectors;
  };
  static std::vector<Axis> axes_of(const std::vector<kernel::LoopId>& rows, const Vectors& last);

  /// Whether `item` is one of the items that `axes` make, and where on each axis it starts, last axis fastest.
  /// An evaluator uses one list of axes throughout.
  kernel::Value exists(kernel::Value item, const std::vector<Axis>& axes);
  std::vector<kernel::Value> starts_of(kernel::Value item, const std::vector<Axis>& axes);

  /// Runs `body` with the rows of `item` bound. `active` may be absent.
  void in_rows(kernel::Value item, const std::vector<Axis>& axes, kernel::Value active,
               const std::function<void()>& body);

  /// What can make lanes of a vector idle, besides the loop ending within it.
  struct Edges {
    bool may_begin = true;  ///< It may be the loop's first.
    bool may_end = false;   ///< It may lie wholly past the end.
    kernel::Value active;   ///< A further condition.
  };
  /// Binds the vector that starts `start` iterations after the boundary before the loop, and returns the mask of its
  /// lanes that are in range, which may be absent.
  kernel::Value bind_vector(const kernel::Range& range, const Vectors& vectors, kernel::Value start, Edges edges);

  /// The streamed loads that can be issued before any other work in an iteration of `loops`.
  std::vector<kernel::ExprId> early_loads(kernel::LoopSet loops) const;
  /// `fetch` issues loads, and `adopt` makes them known again when the same iterations are bound later. In between,
  /// the loads of other iterations can start, whatever branches, barriers and stores their uses hold.
  using Loaded = std::vector<std::pair<kernel::ExprId, kernel::Value>>;
  Loaded fetch(const std::vector<kernel::ExprId>& loads);
  void adopt(const Loaded& loaded);

  std::vector<kernel::Value> values_of(const kernel::StoreGroup& stores);
  void store_all(const kernel::StoreGroup& stores, const std::vector<kernel::Value>& values);

  const std::vector<Access>& accesses() const { return accesses_; }
  kernel::Value integer(Dim value) { return builder.integer(value, index_dtype); }
  kernel::Value to_index(kernel::Value value) { return builder.convert(value, index_dtype); }
  /// `block * per_block + place`
  kernel::Value item_at(int per_block, kernel::Value place);

  void run_reduction(kernel::ExprId reduction) override;
  kernel::Value step_scan(kernel::ExprId scan) override;
  kernel::Value load(kernel::ExprId id) override;
  kernel::Value divide(kernel::ExprId quotient, kernel::Value dividend) override;
  int alignment(const kernel::Memory& memory, DType dtype, const kernel::Index& index) const override;

 private:
  Dim length_of(const Axis& axis) const;

  /// The lanes for which `access` and the rest of its bundle are one run of memory here; zero if they are not.
  int bundle_lanes(const Access& access) const;
  /// Each lane of `value`, `times` over.
  kernel::Value repeat_lanes(kernel::Value value, int times);
  void store_bundle(const Access& first, const std::vector<kernel::Value>& members);

  std::vector<Access> accesses_;
  Vectors vectors_;  ///< Of the vector binding, if there is one.
  kernel::Value block_;
  kernel::Value item_count_;
  std::map<kernel::LoopId, std::pair<kernel::Value, Divisor>> axis_lengths_;
  std::map<kernel::ExprId, Divisor> divisors_;
};

}  // namespace thor::cuda
