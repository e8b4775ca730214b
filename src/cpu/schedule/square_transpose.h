#pragma once

#include <vector>

#include "kernel/builder.h"

namespace thor::cpu {

/// Transposes, in registers, each of the squares that lie side by side in `rows`. Their number, which is the side of a
/// square, and their lanes are powers of two.
std::vector<kernel::Value> transpose_squares(kernel::Builder& builder, std::vector<kernel::Value> rows);

/// Vectors of one type, end to end. Their number is a power of two.
kernel::Value concatenate(kernel::Builder& builder, std::vector<kernel::Value> pieces);

}  // namespace thor::cpu
