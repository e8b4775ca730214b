#pragma once

#include "kernel/kernel.h"

namespace thor::kernel {

/// Drops whatever cannot affect memory that outlives the kernel, and numbers the rest in program order. So two
/// kernels that do the same print the same.
Kernel prune(Kernel kernel);

}  // namespace thor::kernel
