#pragma once

#include <optional>

#include "../../../kernels/common/tuning.h"
#include "nest/nest.h"

namespace thor::cuda {

/// The `ChunkLength` of a GPU, for `split_scans`.
std::optional<Dim> scan_chunk_length(const Tuning& tuning, const kernel::Nest& nest, kernel::LoopId loop);

}  // namespace thor::cuda
