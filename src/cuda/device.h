#pragma once

#include "runtime/device.h"

namespace thor::cuda {

/// Zero if there is no usable driver.
int device_count();

/// Throws `DeviceError`, with the cause and the fix, if there is no such GPU.
Device& device(int ordinal);

}  // namespace thor::cuda
