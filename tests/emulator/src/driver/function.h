#pragma once

#include <memory>

#include "driver/stream.h"
#include "machine/launch.h"

namespace thor::emulator {

/// The start of `CUDA_KERNEL_NODE_PARAMS`, which is also what `cuLaunchKernel` takes.
struct LaunchRequest {
  Handle function;
  Dimensions grid;
  Dimensions block;
  uint32_t dynamic_shared_bytes;
  void** parameters;
  void** extra;
};

struct PreparedLaunch {
  Action action;
  Device* device;
};

/// Checks the request against the architecture's limits, and copies its arguments.
PreparedLaunch prepare_launch(const LaunchRequest& request);

}  // namespace thor::emulator
