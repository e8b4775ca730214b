#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "machine/device_memory.h"
#include "machine/kernel.h"
#include "machine/lanes.h"
#include "machine/launch.h"

namespace thor::emulator {

class SharedMemory;

/// What the warps of a block have in common.
struct BlockState {
  const Launch* launch = nullptr;
  Dimensions position;
  SharedMemory* shared = nullptr;
  Counters* counters = nullptr;
  uint64_t devices = 0;
  const Allocation** recent_allocations = nullptr;  ///< For each instruction, the one that it last used.
  uint32_t barrier_votes = 0;                       ///< How many threads brought a true predicate to `bar.red`.
};

/// A `cp.async` that has not been waited for.
struct PendingCopy {
  uint32_t address;
  uint32_t bytes;
  uint32_t group;
};

/// Runs each instruction for all the lanes that have come to it. Lanes that diverge follow separate paths, and a path
/// that has to wait lets the others run, as independent thread scheduling promises.
class Warp {
 public:
  enum class Status : uint8_t { Ready, Polling, AtCollective, AtBarrier, Exited };

  /// `storage` holds the registers and then the local memory, and must hold the kernel's constants already.
  void start(BlockState& state, uint32_t index, uint32_t* storage);
  /// Runs until every lane has exited or has to wait for another warp.
  Status advance();
  /// The barrier at which the whole warp waits. Anything else is a fault.
  const Instruction& barrier() const;
  void leave_barrier();

  uint32_t* operator[](Slot slot) const { return registers_ + slot; }
  BlockState& block() const { return *block_; }
  const Kernel& kernel() const { return *block_->launch->kernel; }
  uint32_t index() const { return index_; }
  uint32_t thread(int lane) const { return index_ * kLanes + lane; }
  LaneMask lanes() const { return lanes_; }
  uint32_t position() const { return position_; }
  std::byte* local_memory(int lane) const {
    return reinterpret_cast<std::byte*>(registers_ + kernel().register_words) + size_t{kernel().local_bytes} * lane;
  }

  PerLane<std::vector<PendingCopy>> pending_copies;
  PerLane<uint32_t> committed_groups{};

 private:
  struct Path {
    uint32_t position;
    LaneMask lanes;
    Status status;
  };

  void set_special(uint32_t* plane, Special special) const;
  void follow(LaneMask lanes);
  void park(uint32_t position, LaneMask lanes, Status status);
  void wake(Status status);
  LaneMask missing_members(const Instruction& instruction, LaneMask mask) const;
  bool join_warp_barriers();

  BlockState* block_ = nullptr;
  uint32_t* registers_ = nullptr;
  uint32_t index_ = 0;
  uint32_t position_ = 0;
  uint32_t polls_ = 0;
  LaneMask lanes_ = 0;
  LaneMask alive_ = 0;
  std::vector<Path> paths_;  ///< Those that are not running, each at a different position.
};

}  // namespace thor::emulator
