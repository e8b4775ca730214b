#pragma once

#include <span>

#include "cpu/isa.h"
#include "nest/nest.h"
#include "runtime/backend.h"
#include "runtime/launch.h"

namespace thor::cpu {

/// The additions that repay waking the other threads.
inline constexpr double kParallelCost = 1 << 18;

/// One kernel whose tasks are those of each section in turn.
Schedule schedule(const Backend& backend, std::span<const kernel::Nest> sections, Isa isa,
                  const CompileOptions& options);

}  // namespace thor::cpu
