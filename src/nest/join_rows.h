#pragma once

#include "nest/nest.h"

namespace thor::kernel {

/// Makes one loop of two rows, where `merge_loops` cannot. Whatever tells them apart gets a division.
///   before:  rows i < 3, j < 4: b1[4 * i + j] = j >= 1 ? b0[4 * i + j - 1] : 0
///   after:   rows j < 12: b1[j] = j % 4 >= 1 ? b0[j - 1] : 0
Nest join_rows(const Nest& nest, LoopId outer, LoopId inner);

}  // namespace thor::kernel
