#pragma once

#include <string>

#include "kernel/kernel.h"

namespace thor::cuda {

/// Translates `kernel` into CUDA C++ that needs no headers and suits every architecture.
///
/// A vector becomes one variable for each lane. Consecutive elements move in accesses as wide as their alignment
/// allows, up to 128 bits.
std::string emit_cuda(const kernel::Kernel& kernel);

}  // namespace thor::cuda
