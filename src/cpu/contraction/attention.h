#pragma once

#include "cpu/isa.h"
#include "nest/contraction.h"
#include "runtime/backend.h"

namespace thor::cpu {

/// Runs attention with an online softmax, a block of queries at a time. The queries take the vector lanes, so each
/// softmax stays within a lane, and keys and values are read where they lie.
Schedule schedule_attention(const Backend& backend, kernel::Nest nest, kernel::Attention attention, Isa isa,
                            const kernel::Features& features);

}  // namespace thor::cpu
