#pragma once

#include <optional>

#include "nest/nest.h"

namespace thor::cuda {

/// Joins a map's last rows where only a small, broadcast operand kept them apart, if that widens the major accesses.
///   before:  rows i < 100, j < 3: b2[3 * i + j] = b0[3 * i + j] * b1[j]
///   after:   rows j < 300: b2[j] = b0[j] * b1[j % 3]
std::optional<kernel::Nest> flatten_rows(const kernel::Nest& nest);

}  // namespace thor::cuda
