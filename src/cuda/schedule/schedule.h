#pragma once

#include <span>

#include "../../../kernels/common/tuning.h"
#include "nest/nest.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// Stages that run `nests`, for `backend` to compile. The last gives each nest its own range of blocks; any before it
/// prepare the carries of long scans.
Schedule schedule_for_gpu(std::span<const kernel::Nest> nests, const CompileOptions& options, const Tuning& tuning,
                          const Backend& backend);

}  // namespace thor::cuda
