#pragma once

#include "runtime/backend.h"

namespace thor::cuda {

/// The backend for compute capability `sm`, such as 89. It needs no driver.
const Backend& backend(int sm);

/// Says that the driver has refused a cubin for `sm` and taken its PTX, as it does on a GPU newer than NVRTC. Later
/// kernels are compiled only to PTX, which takes a third less time.
void stop_assembling(int sm);

}  // namespace thor::cuda
