#pragma once

#include "cuda/routines/rows.h"

namespace thor::cuda {

/// Appends the stages of kernels/common/scan.cuh that take the running sums of `in` as `out`. The target may be the
/// source.
void add_scan(Schedule& schedule, const Architecture& gpu, const RowArrays& arrays, DType in, DType out);

}  // namespace thor::cuda
