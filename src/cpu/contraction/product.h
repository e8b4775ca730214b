#pragma once

#include "cpu/isa.h"
#include "nest/contraction.h"
#include "runtime/backend.h"

namespace thor::cpu {

/// Runs a contraction that has rows and columns as blocks of register tiles, with its operands packed a cache's worth
/// at a time where that pays. A convolution's windows are read as they are packed, so no copy of them all is made.
Schedule schedule_product(const Backend& backend, const kernel::Nest& nest, const kernel::Contraction& product, Isa isa,
                          const kernel::Features& features);

}  // namespace thor::cpu
