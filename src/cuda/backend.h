#pragma once

#include "runtime/backend.h"

namespace thor::cuda {

/// The backend for compute capability `sm`, such as 89. It needs no driver.
const Backend& backend(int sm);

}  // namespace thor::cuda
