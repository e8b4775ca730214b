#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "machine/kernel.h"

namespace thor::emulator {

class Counters;

struct Dimensions {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  Dimensions coordinates_of(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
};

struct Launch {
  const Kernel* kernel = nullptr;
  Dimensions grid;
  Dimensions block;
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
};

/// Runs the whole grid, with blocks and warps in an order that `seed` decides. `devices` has a bit for each device
/// whose memory the kernel may use, and `counters` may be null.
void run_grid(const Launch& launch, uint64_t devices, uint64_t seed, Counters* counters);

}  // namespace thor::emulator
