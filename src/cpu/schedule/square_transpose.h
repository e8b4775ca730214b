#pragma once

#include <vector>

#include "kernel/builder.h"

namespace thor::cpu {

/// Transposes as many vectors as each has lanes, by interleaving the two halves once for each bit of that number.
std::vector<kernel::Value> transpose_square(kernel::Builder& builder, std::vector<kernel::Value> rows);

}  // namespace thor::cpu
