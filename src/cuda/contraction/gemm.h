#pragma once

#include <optional>

#include "nest/contraction.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// Runs a contraction as a tiled GEMM, unless an axis is too long for the template.
std::optional<Schedule> schedule_gemm(const kernel::Nest& nest, const kernel::Contraction& contraction, int sm,
                                      const CompileOptions& options);

}  // namespace thor::cuda
