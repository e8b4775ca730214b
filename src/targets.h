#pragma once

#include <string_view>
#include <vector>

#include "runtime/backend.h"
#include "runtime/device.h"

namespace thor {

/// `cpu` (this machine's level), `x86-64-v2` to `-v4`, `aarch64`, or `sm_89` and the like.
const Backend& find_backend(std::string_view target);

/// `cpu`, `cuda` or `cuda:N`.
Device& find_device(std::string_view name);

/// The CPU, then each GPU.
std::vector<Device*> devices();

}  // namespace thor
