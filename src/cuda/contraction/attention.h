#pragma once

#include <optional>

#include "nest/contraction.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// Runs attention tile by tile, unless its scores are a product of integers or an axis is too long for the template.
std::optional<Schedule> schedule_attention(kernel::Nest nest, kernel::Attention attention, int sm,
                                           const CompileOptions& options);

}  // namespace thor::cuda
