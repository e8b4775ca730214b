#pragma once

#include <optional>

#include "cuda/backends/architecture.h"
#include "nest/nest.h"

namespace thor::cuda {

/// Runs a nest from a template, which a backend holds ready, if it fuses nothing but casts and is a cumulative sum or
/// the final stage of a split reduction.
std::optional<Schedule> schedule_if_plain(const Architecture& gpu, const kernel::Nest& nest);

}  // namespace thor::cuda
