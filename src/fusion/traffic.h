#pragma once

#include <vector>

#include "nest/nest.h"
#include "runtime/plan.h"

namespace thor {

/// Fills in the buffers that `kernel` reads and writes, its `bytes_moved` and its `flops`. Each element that it touches
/// counts once, as if the caches were perfect, and each arithmetic operation or function counts as one.
void count_traffic(const std::vector<kernel::Nest>& sections, const std::vector<PlannedBuffer>& buffers,
                   PlannedKernel& kernel);

}  // namespace thor
