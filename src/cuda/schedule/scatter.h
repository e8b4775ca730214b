#pragma once

#include "nest/nest.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// One thread for each row, with no atomic operation: `expand_scatters` has left few values to a row.
ScheduledKernel schedule_scatter(const kernel::Nest& nest, const CompileOptions& options);

}  // namespace thor::cuda
