#pragma once

#include <string>

#include "kernel/kernel.h"

namespace thor::cuda {

/// Translates `kernel` into CUDA C++ that needs no headers and suits every architecture.
///
/// A vector becomes one variable for each lane. Consecutive elements move in accesses as wide as their alignment
/// allows, up to 128 bits.
std::string emit_cuda(const kernel::Kernel& kernel);

/// Only the statements of `kernel`, for a method of a struct in which `p0`, `p1`, ... name its slots.
std::string emit_method_body(const kernel::Kernel& kernel);

}  // namespace thor::cuda
