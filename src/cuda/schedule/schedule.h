#pragma once

#include <span>

#include "nest/nest.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// One kernel for all of `nests`, each of which gets its own range of blocks.
ScheduledKernel schedule_for_gpu(std::span<const kernel::Nest> nests, const CompileOptions& options);

}  // namespace thor::cuda
