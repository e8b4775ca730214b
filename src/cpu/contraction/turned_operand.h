#pragma once

#include "cpu/contraction/product_tiling.h"

namespace thor::cpu {

/// Stands for the workspace in nests, until the stages' arguments are rewritten.
inline constexpr int32_t kTurnedBuffer = -2;

/// Whether a transposed left operand would be packed for so many blocks of columns that it is better turned once.
bool repays_turning_once(const ProductTiling& tiling);

/// Makes `product` read its left operand from `kTurnedBuffer`, with each line contiguous. Returns the nest that fills
/// it.
kernel::Nest turn_left_operand(kernel::Nest& nest, kernel::Contraction& product);

}  // namespace thor::cpu
