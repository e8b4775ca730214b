#pragma once

#include "runtime/device.h"

namespace thor::cpu {

Device& device();

}  // namespace thor::cpu
