#pragma once

#include <optional>

#include "nest/nest.h"
#include "runtime/launch.h"

namespace thor::cuda {

/// A batch of column-major matrices in one buffer. Offsets are in elements.
struct Matrix {
  BufferId buffer = -1;
  Dim start = 0;
  Dim rows = 0;
  Dim columns = 0;
  Dim column_stride = 0;
  Dim batch_stride = 0;
  bool transposed = false;  ///< Whether the product takes its transpose.
  int alignment = 0;        ///< Of each matrix, in bytes.
};

/// `result = a b`, as BLAS describes it.
struct PlainProduct {
  DType dtype = DType::F32;
  Dim batch = 1;
  Matrix a;
  Matrix b;
  Matrix result;

  Dim summed() const { return a.transposed ? a.rows : a.columns; }
};

/// For a contraction of stored floats into the same dtype, with no prologue or epilogue, whose strides BLAS takes.
std::optional<PlainProduct> find_plain_product(const kernel::Nest& nest);

}  // namespace thor::cuda
