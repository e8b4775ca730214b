#pragma once

#include "ir/op.h"
#include "kernel/builder.h"

namespace thor::kernel {

/// A reduction of some of the elements, in each lane.
struct Partial {
  Value value;
  Value position;  ///< Of `value`, for `ArgMax` and `ArgMin`.

  Value result() const { return position ? position : value; }
};

/// A square is fused into the addition. Other products are not, since their infinities and their rounding can cancel.
Value add_term(Builder& builder, Value total, Value term);

/// Merges two partial results, in either order.
Partial merge(Builder& builder, Reduction reduction, Partial a, Partial b);

/// Merges halves until `lanes` are left. Lane counts are powers of two.
Partial fold(Builder& builder, Reduction reduction, Partial partial, int lanes);

/// The running state of a reduction, in variables.
class Accumulator {
 public:
  /// `type` is that of the elements.
  Accumulator(Builder& builder, Reduction reduction, Type type, DType position_dtype);

  /// Takes in the lanes where `mask` (which may be absent) holds. Each lane must see rising positions.
  void add(Value element, Value position, Value mask) const;
  Partial get() const;
  void set(Partial partial) const;

 private:
  Builder& builder_;
  Reduction reduction_;
  Type type_;
  Partial variables_;
};

/// A float accumulator should see no more elements than this before its total moves to a `CompensatedSum`. It is the
/// length of the sequential runs in NumPy's pairwise summation.
inline constexpr int kSumBlock = 16;

/// A sum that also keeps what each addition rounded away, so its error does not grow with the number of terms.
class CompensatedSum {
 public:
  CompensatedSum(Builder& builder, Type type);

  void add(Value term) const;
  Value get() const;

 private:
  Builder& builder_;
  Value sum_;
  Value error_;
};

/// What leaves every first element of a scan unchanged, -0.0 included.
Scalar scan_identity(Reduction reduction, DType dtype);

}  // namespace thor::kernel
