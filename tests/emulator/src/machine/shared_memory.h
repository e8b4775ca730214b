#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "machine/kernel.h"
#include "machine/lanes.h"

namespace thor::emulator {

/// A block's shared memory, which remembers who last read and wrote each piece. Two accesses by different threads, one
/// of them a write, race unless a barrier lies between them. Shuffles and votes are not barriers.
class SharedMemory {
 public:
  void prepare(const Kernel& kernel, uint32_t dynamic_bytes);
  void start_block();
  void block_barrier() { barrier_time_ = ++now_; }
  void warp_barrier(uint32_t warp, LaneMask lanes);

  /// Sets the pointers of these lanes.
  void read(uint32_t warp, LaneMask lanes, const PerLane<uint64_t>& addresses, uint32_t bytes,
            PerLane<std::byte*>& pointers);
  /// Reads for the thread's whole warp, which then shares the bytes out.
  const std::byte* read_as_warp(uint32_t thread, uint64_t address, uint32_t bytes);
  void write(uint32_t thread, uint64_t address, const std::byte* source, uint32_t bytes);
  std::byte* update_atomically(uint32_t thread, uint64_t address, uint32_t bytes);
  /// Until its copy finishes, a range may not be touched.
  void start_copy(uint32_t thread, uint64_t address, const std::byte* source, uint32_t bytes);
  void finish_copy(uint64_t address, uint32_t bytes);

 private:
  /// A thread's number, `kWarp` plus the number of a warp for several of its threads, or `kBlock`.
  using Party = uint16_t;
  static constexpr Party kWarp = 0x4000;
  static constexpr Party kBlock = 0x8000;

  enum class State : uint8_t { Outside, Stored, Duplicated, Updated, Copying };
  struct Cell {
    uint32_t write_time = 0;
    uint32_t read_time = 0;
    Party writer = 0;
    Party reader = 0;
    State state = State::Outside;
  };
  struct Cells {
    Cell* first;
    Cell* last;
    Cell* begin() const { return first; }
    Cell* end() const { return last; }
  };
  struct WarpClock {
    uint32_t all_met = 0;
    PerLane<PerLane<uint32_t>> pair_met{};
  };

  static Party merge(Party a, Party b);
  Cells cells(uint64_t address, uint32_t bytes);
  bool happened_before(Party party, uint32_t time, uint32_t thread) const;
  /// Returns whether the bytes were written before the last barrier of the block, so that any thread may read them.
  bool note_read(Party reader, uint32_t thread, uint64_t address, uint32_t bytes);
  void check_written(const Cell& cell, uint32_t thread, uint64_t address) const;
  void check_fresh_write(const Cell& cell, uint32_t thread, uint64_t address) const;
  void check_not_being_read(const Cell& cell, uint32_t thread, uint64_t address) const;

  std::vector<std::byte> data_;
  std::vector<Cell> cells_;
  std::vector<WarpClock> warps_;
  int granule_shift_ = 0;
  uint32_t now_ = 0;
  uint32_t start_time_ = 0;
  uint32_t barrier_time_ = 0;
};

}  // namespace thor::emulator
