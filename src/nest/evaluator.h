#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "kernel/builder.h"
#include "nest/nest.h"
#include "nest/parameters.h"
#include "nest/scoped_memo.h"

namespace thor::kernel {

/// The iterations of a loop that the code being built runs at once.
struct Binding {
  LoopId loop = 0;
  Value first;      ///< The counter of lane zero.
  int lanes = 1;    ///< Consecutive iterations. At most one bound loop has several.
  Value remaining;  ///< If present, only the lanes below this (in the index dtype; it may be zero or less) are active.
  Value active;     ///< If present and false, no lane is: a GPU thread past the end touches no memory.
  Value skipped;    ///< If present, the lanes below this are not active either. It needs `remaining`.
};

/// Turns a nest's expressions into kernel IR, on demand and once for each scope. A schedule derives from it, opens
/// the loops, and says how reductions and scans run. Recursion is bounded by the cap on a kernel's size.
class Evaluator {
 public:
  /// `index_dtype` must hold every index and counter of `nest`.
  Evaluator(Builder& builder, Parameters& parameters, const Nest& nest, DType index_dtype);
  virtual ~Evaluator() = default;

 protected:
  /// Must `define` the result of `reduction`, and may do so for its `ready_siblings` too.
  virtual void run_reduction(ExprId reduction) = 0;
  /// Called once for each iteration of the scan's loop that needs it.
  virtual Value step_scan(ExprId scan) = 0;
  /// These two use one contiguous access, a gather or a scatter; `store` takes a value of any lanes.
  virtual Value load(ExprId id);
  virtual void store(const Store& target, Value value);
  /// For a `dividend` that is not negative.
  virtual Value divide(ExprId quotient, Value dividend);
  /// The alignment in bytes of a contiguous access, or zero for the element's.
  virtual int alignment(const Memory& /*memory*/, DType /*dtype*/, const Index& /*index*/) const { return 0; }

  /// Vector units cannot divide integers, and scalar ones are slow to. For a `dividend` in [0, 2^50).
  Value divide_by_reciprocal(Value dividend, Value reciprocal);
  Value reciprocal_of(Dim divisor);

  /// A scalar unless it depends on the vector loop.
  Value value(ExprId id);
  bool is_known(ExprId id) const { return memo_.find(id, exprs[id].loops) != nullptr; }
  void define(ExprId id, Value value) { memo_.remember(id, value); }

  /// Evaluates what `roots` need that depends neither on `loop`, which is about to open, nor on `deeper` ones.
  void hoist(const std::vector<ExprId>& roots, LoopId loop, LoopSet deeper = 0);
  /// `reduction`, and the others that can share its pass because every reduction that they need is known.
  std::vector<ExprId> ready_siblings(ExprId reduction) const;

  void bind(const Binding& binding);
  void unbind();
  const Binding* vector_binding() const;
  int lanes() const;                        ///< Of the vector loop; one if there is none.
  Value active_lanes();                     ///< Absent if all are.
  Value all_active(LoopSet loops);          ///< `Binding::active` for all of `loops`; absent if none has it.
  Value counter(LoopId loop, DType dtype);  ///< A vector for the vector loop.
  Value first_counter(LoopId loop) const { return binding_of(loop).first; }

  Value extent(LoopId loop);
  Value trip_count(const Range& range);
  /// The step of `index` from lane to lane, unless it is irregular. Zero with no vector loop.
  std::optional<Dim> lane_stride(const Index& index) const;
  /// `index` in lane zero, for one with a `lane_stride`.
  Value first_offset(const Index& index);
  /// `index` in every lane: in 32 bits if that is enough, which doubles the speed of a gather.
  Value offsets(const Index& index);

  Builder& builder;
  Parameters& parameters;
  const Nest& nest;
  const Expressions& exprs;
  const DType index_dtype;

 private:
  Value compute(ExprId id);
  Value check(const Expr& expr);
  Value coefficient(const Term& term);
  Value constant_part(const Index& index);
  const Binding& binding_of(LoopId loop) const;
  Value guard_of(const Expr& expr, size_t operand);

  struct Anchor {
    Index index;
    Value offset;
  };

  std::vector<Binding> bindings_;
  ScopedMemo<Value> memo_;
  // Parameters are shared by role, never because two values happen to be equal.
  std::map<LoopId, Value> extents_;
  std::map<std::pair<ExprId, Dim>, Value> coefficients_;
  std::map<ExprId, Value> numbers_;
  std::vector<Anchor> anchors_;
};

}  // namespace thor::kernel
