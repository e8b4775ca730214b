#pragma once

#include <optional>

#include "cpu/isa.h"
#include "nest/contraction.h"
#include "runtime/backend.h"

namespace thor::cpu {

/// Runs a contraction as blocks of register tiles, with its operands packed a cache's worth
/// at a time where that pays. A convolution's windows are read as they are packed, so no copy of them all is made.
/// Gives nothing for dot products along contiguous memory, which are ordinary reductions.
std::optional<Schedule> schedule_product(const Backend& backend, kernel::Nest nest, kernel::Contraction product,
                                         Isa isa, kernel::Features features);

}  // namespace thor::cpu
