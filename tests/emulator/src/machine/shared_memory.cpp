#include "machine/shared_memory.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "fault.h"

namespace thor::emulator {
namespace {

constexpr uint32_t kMostWarps = 32;

[[noreturn]] void fail_outside(uint64_t address) {
  fail(Result::IllegalAddress, "out-of-bounds access to shared memory at %#" PRIx64, address);
}

[[noreturn]] void fail_race(uint64_t address, uint32_t thread, const char* access, uint32_t other,
                            const char* earlier) {
  const std::string party = other < kMostWarps * kLanes ? text("thread %u", other) : "other threads";
  fail(Result::LaunchFailed, "shared-memory race at %#" PRIx64 ": thread %u %s what %s %s, with no barrier between",
       address, thread, access, party.c_str(), earlier);
}

}  // namespace

void SharedMemory::prepare(const Kernel& kernel, uint32_t dynamic_bytes) {
  granule_shift_ = std::countr_zero(kernel.shared_granule);
  data_.resize(kernel.dynamic_shared_offset + dynamic_bytes);
  cells_.assign((data_.size() >> granule_shift_) + 1, Cell{});
  warps_.resize(kMostWarps);
  const auto open = [&](Extent extent) {
    for (Cell& cell : cells(extent.offset, extent.bytes)) cell.state = State::Stored;
  };
  for (const Extent& array : kernel.shared_arrays) open(array);
  open({kernel.dynamic_shared_offset, dynamic_bytes});
  if (now_ > UINT32_MAX / 2) {
    now_ = 0;
    warps_.assign(kMostWarps, WarpClock{});
  }
}

void SharedMemory::start_block() { start_time_ = barrier_time_ = ++now_; }

void SharedMemory::warp_barrier(uint32_t warp, LaneMask lanes) {
  ++now_;
  if (lanes == kAllLanes) {
    warps_[warp].all_met = now_;
    return;
  }
  for (const int lane : Lanes{lanes}) {
    for (const int other : Lanes{lanes}) warps_[warp].pair_met[lane][other] = now_;
  }
}

inline SharedMemory::Party SharedMemory::merge(Party a, Party b) {
  if (a == b) return a;
  const auto widen = [](Party party) { return party < kWarp ? kWarp + party / kLanes : party; };
  return widen(a) == widen(b) ? widen(a) : kBlock;
}

inline SharedMemory::Cells SharedMemory::cells(uint64_t address, uint32_t bytes) {
  if (address > data_.size() || address + bytes > data_.size()) fail_outside(address);
  return {&cells_[address >> granule_shift_], &cells_[(address + bytes) >> granule_shift_]};
}

inline bool SharedMemory::happened_before(Party party, uint32_t time, uint32_t thread) const {
  if (time < barrier_time_ || party == thread) return true;
  const uint32_t warp = thread / kLanes;
  const uint32_t lane = thread % kLanes;
  if (merge(party, thread) != kWarp + warp) return false;
  const WarpClock& clock = warps_[warp];
  return time < clock.all_met || time < clock.pair_met[lane][party < kWarp ? party % kLanes : lane];
}

inline void SharedMemory::check_written(const Cell& cell, uint32_t thread, uint64_t address) const {
  if (cell.state == State::Outside) fail_outside(address);
  if (cell.write_time < start_time_)
    fail(Result::LaunchFailed, "thread %u reads unwritten shared memory at %#" PRIx64, thread, address);
  if (cell.state == State::Copying) {
    fail(Result::LaunchFailed, "thread %u reads shared memory at %#" PRIx64 " before thread %u waited for its cp.async",
         thread, address, cell.writer);
  }
}

inline void SharedMemory::check_not_being_read(const Cell& cell, uint32_t thread, uint64_t address) const {
  if (!happened_before(cell.reader, cell.read_time, thread)) fail_race(address, thread, "writes", cell.reader, "read");
}

[[gnu::always_inline]] inline bool SharedMemory::note_read(Party reader, uint32_t thread, uint64_t address,
                                                           uint32_t bytes) {
  const uint32_t start = start_time_;
  const uint32_t barrier = barrier_time_;
  const uint32_t now = now_;
  bool settled = true;
  for (Cell& cell : cells(address, bytes)) {
    if (cell.write_time - start >= barrier - start || cell.state == State::Copying) [[unlikely]] {
      check_fresh_write(cell, thread, address);
      settled = false;
    }
    if (cell.read_time < barrier) {
      cell.reader = reader;
    } else if (cell.reader != kBlock && cell.reader != reader) {
      cell.reader = happened_before(cell.reader, cell.read_time, thread) ? reader : merge(cell.reader, reader);
    }
    cell.read_time = now;
  }
  return settled;
}

void SharedMemory::check_fresh_write(const Cell& cell, uint32_t thread, uint64_t address) const {
  check_written(cell, thread, address);
  // Whoever helped to store a duplicated value may read it. Which threads those were is not kept.
  const bool may_be_own = cell.state == State::Duplicated && merge(cell.writer, thread) == cell.writer;
  if (!happened_before(cell.writer, cell.write_time, thread) && !may_be_own)
    fail_race(address, thread, "reads", cell.writer, "wrote");
}

void SharedMemory::read(uint32_t warp, LaneMask lanes, const PerLane<uint64_t>& addresses, uint32_t bytes,
                        PerLane<std::byte*>& pointers) {
  // Once two lanes have read something settled, a third changes nothing. That spares most of a broadcast's checks.
  uint64_t latest = 0;
  int readers = 0;
  for (const int lane : Lanes{lanes}) {
    if (addresses[lane] != latest) readers = 0;
    latest = addresses[lane];
    const uint32_t thread = warp * kLanes + lane;
    if (readers < 2) readers += note_read(thread, thread, latest, bytes);
    pointers[lane] = &data_[latest];
  }
}

const std::byte* SharedMemory::read_as_warp(uint32_t thread, uint64_t address, uint32_t bytes) {
  note_read(kWarp + thread / kLanes, thread, address, bytes);
  return &data_[address];
}

void SharedMemory::write(uint32_t thread, uint64_t address, const std::byte* source, uint32_t bytes) {
  for (Cell& cell : cells(address, bytes)) {
    if (cell.state == State::Outside) fail_outside(address);
    check_not_being_read(cell, thread, address);
    const bool in_flight = cell.state == State::Copying && cell.write_time >= start_time_;
    if (!in_flight && happened_before(cell.writer, cell.write_time, thread)) {
      cell.writer = thread;
      cell.state = State::Stored;
    } else if (cell.state != State::Updated && std::memcmp(&data_[address], source, bytes) == 0) {
      // Threads that hold the same value may all store it, as compilers often have them do.
      cell.writer = merge(cell.writer, thread);
      cell.state = State::Duplicated;
    } else {
      fail_race(address, thread, "writes", cell.writer, in_flight ? "is still copying" : "wrote");
    }
    cell.write_time = now_;
  }
  std::memcpy(&data_[address], source, bytes);
}

std::byte* SharedMemory::update_atomically(uint32_t thread, uint64_t address, uint32_t bytes) {
  for (Cell& cell : cells(address, bytes)) {
    check_written(cell, thread, address);
    check_not_being_read(cell, thread, address);
    const bool ordered = happened_before(cell.writer, cell.write_time, thread);
    if (!ordered && cell.state != State::Updated) fail_race(address, thread, "updates", cell.writer, "wrote");
    cell.writer = ordered ? thread : merge(cell.writer, thread);
    cell.write_time = now_;
    cell.state = State::Updated;
  }
  return &data_[address];
}

void SharedMemory::start_copy(uint32_t thread, uint64_t address, const std::byte* source, uint32_t bytes) {
  write(thread, address, source, bytes);
  for (Cell& cell : cells(address, bytes)) cell.state = State::Copying;
}

void SharedMemory::finish_copy(uint64_t address, uint32_t bytes) {
  for (Cell& cell : cells(address, bytes)) {
    cell.state = cell.writer < kWarp ? State::Stored : State::Duplicated;
    cell.write_time = now_;
  }
}

}  // namespace thor::emulator
