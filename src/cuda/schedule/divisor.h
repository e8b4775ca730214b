#pragma once

#include "kernel/builder.h"
#include "nest/parameters.h"

namespace thor::cuda {

/// A divisor, passed as a multiplier and a shift: a GPU takes some twenty instructions to divide.
class Divisor {
 public:
  /// `index_dtype` is int32 or int64.
  Divisor(kernel::Parameters& parameters, Dim divisor, DType index_dtype);

  /// For a `dividend` that is not negative. The result has the index dtype.
  kernel::Value divide(kernel::Builder& builder, kernel::Value dividend) const;

 private:
  DType index_dtype_;
  kernel::Value multiplier_;
  kernel::Value shift_;
};

}  // namespace thor::cuda
