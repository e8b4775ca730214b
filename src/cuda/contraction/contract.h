#pragma once

#include <optional>

#include "nest/nest.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// Runs a nest that holds a contraction or attention with the templates of `kernels/common`, if they can take it.
std::optional<Schedule> schedule_with_templates(const kernel::Nest& nest, int sm, const CompileOptions& options);

}  // namespace thor::cuda
