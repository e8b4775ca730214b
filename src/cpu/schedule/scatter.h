#pragma once

#include "cpu/isa.h"
#include "nest/nest.h"
#include "runtime/backend.h"

namespace thor::cpu {

/// Threads share the rows, so each element receives its values in order. A row that is contiguous in the result takes
/// the lanes.
ScheduledKernel schedule_scatter(const kernel::Nest& nest, Isa isa, const CompileOptions& options);

}  // namespace thor::cpu
