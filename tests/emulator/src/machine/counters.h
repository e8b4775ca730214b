#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "machine/device_memory.h"
#include "machine/lanes.h"

namespace thor::emulator {

/// What one launch asked of the memory system. Each call describes one instruction of one warp.
class Counters {
 public:
  void count_global(const Allocation& allocation, const PerLane<uint64_t>& addresses, LaneMask mask, uint32_t bytes,
                    Access access);
  void count_shared(const PerLane<uint64_t>& addresses, LaneMask mask, uint32_t bytes);
  void count_local(LaneMask mask, uint32_t bytes) { local_bytes_ += uint64_t{bytes} * std::popcount(mask); }

  /// The members of a JSON object.
  std::string json() const;

  uint64_t instructions = 0;
  uint64_t matrix_instructions = 0;

 private:
  struct Traffic {
    uint64_t bytes = 0;
    uint64_t sectors = 0;
    uint64_t requests = 0;
    uint64_t distinct_sectors = 0;
    std::vector<bool> touched;

    std::string json() const;
  };
  struct Buffer {
    uint64_t address = 0;
    uint64_t bytes = 0;
    Traffic loads;
    Traffic stores;  ///< Atomics too.
  };

  Buffer& buffer_of(const Allocation& allocation);

  std::vector<Buffer> buffers_;
  uint64_t local_bytes_ = 0;
  uint64_t shared_bytes_ = 0;
  uint64_t bank_conflicts_ = 0;
  uint32_t worst_bank_conflict_ = 0;
};

}  // namespace thor::emulator
