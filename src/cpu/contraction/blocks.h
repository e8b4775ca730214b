#pragma once

#include <functional>

#include "cpu/contraction/microkernel.h"
#include "cpu/contraction/operand.h"
#include "cpu/schedule/vector_access.h"

namespace thor::cpu {

/// Evaluates a nest's expressions a block at a time: operands into scratch memory, and the epilogue out of it.
/// Products and attention are built on this.
class Blocks : protected VectorAccess {
 public:
  Blocks(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, int lanes);

  Dim scratch_bytes() const { return scratch_bytes_; }

 protected:
  /// Steps of a `Walk`.
  struct Span {
    Value begin;
    Value end;
  };
  using Body = std::function<void()>;
  /// Gives `lanes` results, at a row and column that count from the start of a block.
  using Results = std::function<Value(Value row, Value column, int lanes)>;

  // blocks.cpp

  /// Runs this call's share of `units`, of which each task has `units_per_task`.
  void for_each_unit(Dim units, Dim units_per_task, const std::function<void(Value unit)>& body);
  /// Takes the last digit off `number`.
  Value take_digit(Value& number, Dim base);
  /// Likewise, where the digit picks one of the blocks that `extent` divides into.
  Span take_block(Value& number, Dim extent, Dim block);
  void for_each_block(Span whole, Value block, const std::function<void(Span)>& body);
  Value length(Span span) { return builder.sub(span.end, span.begin); }

  /// Runs `body` with the loops of `walk` at `step`.
  void at(const Walk& walk, Value step, const Body& body);
  /// Runs `body` on vectors that cover `span`, `wide` lanes at a time where they fit. It gets the step of the first
  /// lane.
  void sweep(const Walk& walk, Span span, int wide, const std::function<void(Value step)>& body);

  Value reserve(DType dtype, Dim elements);
  /// At least `elements`, and an odd number of vectors, so that lines spread over the cache's sets.
  Dim pitch_for(Dim elements) const;

  /// Performs the nest's stores over a block, given the values of `leaf`.
  void finish(ExprId leaf, const Walk& down, Span rows, const Walk& across, Span columns, int wide,
              const Results& results);

  // packing.cpp

  /// For a plain operand.
  Matrix in_place(const Operand& operand, Value first_line, Value first_element);
  /// Evaluates a block so that each line is contiguous. A line has at most `longest` elements.
  Matrix pack_lines(const Operand& operand, Span lines, Span depth, Value buffer, Dim longest);
  /// Evaluates up to `width` lines so that they lie side by side, with zeros for those that are missing. The panel
  /// starts at `offset` and needs `panel_size(width, longest)` elements.
  Matrix pack_panel(const Operand& operand, Span lines, Span depth, Value buffer, Value offset, int width, Dim longest);
  Dim panel_size(int width, Dim longest) const;
  /// Copies a vector's worth of contiguous lines so that they lie side by side. `length` is rounded up to a vector.
  void turn(const Matrix& from, Value length, const Matrix& to);

  const int vector_lanes;

 private:
  void run_reduction(ExprId reduction) override;
  Value step_scan(ExprId scan) override;

  void for_each_run(const Walk& walk, Span span, const std::function<void(Span run, Value origin)>& body);
  void for_each_element(const Walk& depth, Span span, const std::function<void(Value step)>& body);

  Dim scratch_bytes_ = 0;
};

/// A panel's depth is walked tap by tap if it comes in whole multiples of this: see `pack_panel`.
Dim depth_granule(const Walk& depth);

}  // namespace thor::cpu
