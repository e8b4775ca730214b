#pragma once

#include <optional>

#include "nest/nest.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// A call to cuBLASLt, if that is installed and `nest` is a large product of float matrices that fuses nothing.
std::optional<Schedule> schedule_with_cublas(const kernel::Nest& nest, const CompileOptions& options);

}  // namespace thor::cuda
