#pragma once

#include "kernel/kernel.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// What every GPU offers to a kernel's builder.
inline kernel::Features features(const CompileOptions& options) {
  return {.fma = true, .float16_conversion = true, .gpu = true, .fast_math = options.fast_math};
}

}  // namespace thor::cuda
