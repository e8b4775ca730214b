#pragma once

#include <map>
#include <vector>

#include "cuda/schedule/layout.h"
#include "cuda/schedule/shared_memory.h"
#include "nest/evaluator.h"

namespace thor::cuda {

/// One nest of a kernel, and where its code goes.
struct Section {
  kernel::Builder& builder;
  kernel::Parameters& parameters;
  SharedMemory& shared;
  const kernel::Nest& nest;
  int block_size;
  kernel::Value block;  ///< Counts from this section's first block.
};

void lower(const Section& section, const MapLayout& layout);
void lower(const Section& section, const TileLayout& layout);
void lower(const Section& section, const RowLayout& layout);

/// What the layouts have in common: finding a thread's rows, dividing, and knowing alignments.
class SectionEvaluator : public kernel::Evaluator {
 public:
  explicit SectionEvaluator(const Section& section);

 protected:
  /// A row loop, taken `span` iterations at a time.
  struct Axis {
    kernel::LoopId loop = 0;
    int span = 1;
  };
  static std::vector<Axis> axes_of(const std::vector<kernel::LoopId>& rows, int last_span);

  /// Whether `item` is one of the items that `axes` make, and where on each axis it starts, last axis fastest.
  /// An evaluator uses one list of axes throughout.
  kernel::Value exists(kernel::Value item, const std::vector<Axis>& axes);
  std::vector<kernel::Value> starts_of(kernel::Value item, const std::vector<Axis>& axes);

  /// Runs `body` with the rows of `item` bound, the last axis as lanes. `active` may be absent.
  void in_rows(kernel::Value item, const std::vector<Axis>& axes, kernel::Value active,
               const std::function<void()>& body);

  std::vector<kernel::Value> values_of(const kernel::StoreGroup& stores);
  void store_all(const kernel::StoreGroup& stores, const std::vector<kernel::Value>& values);

  kernel::Value integer(Dim value) { return builder.integer(value, index_dtype); }
  kernel::Value to_index(kernel::Value value) { return builder.convert(value, index_dtype); }
  /// `block * per_block + place`
  kernel::Value item_at(int per_block, kernel::Value place);

  void run_reduction(kernel::ExprId reduction) override;
  kernel::Value step_scan(kernel::ExprId scan) override;
  kernel::Value divide(kernel::ExprId quotient, kernel::Value dividend) override;
  int alignment(const kernel::Memory& memory, DType dtype, const kernel::Index& index) const override;

 private:
  /// A divisor, passed as a multiplier and a shift: a GPU takes some twenty instructions to divide.
  struct Divisor {
    kernel::Value multiplier;
    kernel::Value shift;
  };
  Divisor make_divisor(Dim divisor);
  kernel::Value divide_by(const Divisor& divisor, kernel::Value dividend);

  kernel::Value block_;
  kernel::Value item_count_;
  std::map<kernel::LoopId, std::pair<kernel::Value, Divisor>> axis_lengths_;
  std::map<kernel::ExprId, Divisor> divisors_;
};

}  // namespace thor::cuda
