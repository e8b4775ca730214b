#include "machine/warp.h"

#include <algorithm>
#include <utility>

#include "fault.h"
#include "machine/counters.h"

namespace thor::emulator {
namespace {

constexpr uint32_t kMostPolls = 1 << 20;

}  // namespace

void blend(uint32_t* __restrict destination, const uint32_t* __restrict source, LaneMask mask) {
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const uint32_t chosen = -(mask >> lane & 1);
    destination[lane] = (source[lane] & chosen) | (destination[lane] & ~chosen);
  }
}

void blend_wide(uint32_t* __restrict destination, const uint32_t* __restrict source, LaneMask mask) {
  for (uint64_t lane = 0; lane < kLanes; ++lane) {
    const uint64_t chosen = -(uint64_t{mask} >> lane & 1);
    const int index = static_cast<int>(lane);
    put(destination, index, (get<uint64_t>(source, index) & chosen) | (get<uint64_t>(destination, index) & ~chosen));
  }
}

LaneMask true_lanes(const uint32_t* predicate) {
  LaneMask mask = 0;
  for (uint32_t lane = 0; lane < kLanes; ++lane) mask |= (predicate[lane] & 1) << lane;
  return mask;
}

void Warp::start(BlockState& state, uint32_t index, uint32_t* storage) {
  block_ = &state;
  index_ = index;
  registers_ = storage;
  polls_ = 0;
  const uint64_t threads = std::min<uint64_t>(state.launch->block.volume() - thread(0), kLanes);
  lanes_ = alive_ = kAllLanes >> (kLanes - threads);
  paths_.assign(1, {0, lanes_, Status::Ready});
  for (const auto& [slot, special] : kernel().specials) set_special((*this)[slot], special);
  for (std::vector<PendingCopy>& copies : pending_copies) copies.clear();
}

void Warp::set_special(uint32_t* plane, Special special) const {
  const Launch& launch = *block_->launch;
  const auto fill = [&](auto value_of) {
    for (int lane = 0; lane < kLanes; ++lane) plane[lane] = value_of(lane);
  };
  const auto uniform = [&](uint32_t value) { std::fill_n(plane, kLanes, value); };
  switch (special) {
    case Special::ThreadX:
      if (launch.block.volume() == launch.block.x) return fill([&](int lane) { return thread(lane); });
      return fill([&](int lane) { return thread(lane) % launch.block.x; });
    case Special::ThreadY: return fill([&](int lane) { return launch.block.coordinates_of(thread(lane)).y; });
    case Special::ThreadZ: return fill([&](int lane) { return launch.block.coordinates_of(thread(lane)).z; });
    case Special::BlockSizeX: return uniform(launch.block.x);
    case Special::BlockSizeY: return uniform(launch.block.y);
    case Special::BlockSizeZ: return uniform(launch.block.z);
    case Special::BlockX: return uniform(block_->position.x);
    case Special::BlockY: return uniform(block_->position.y);
    case Special::BlockZ: return uniform(block_->position.z);
    case Special::GridSizeX: return uniform(launch.grid.x);
    case Special::GridSizeY: return uniform(launch.grid.y);
    case Special::GridSizeZ: return uniform(launch.grid.z);
    case Special::Lane: return fill([](int lane) { return lane; });
    case Special::WarpIndex: return uniform(index_);
    case Special::LanesEqual: return fill(bit_of);
    case Special::LanesBelow: return fill([](int lane) { return bit_of(lane) - 1; });
    case Special::LanesUpTo: return fill([](int lane) { return 2 * bit_of(lane) - 1; });
    case Special::LanesAbove: return fill([](int lane) { return ~(2 * bit_of(lane) - 1); });
    case Special::LanesFrom: return fill([](int lane) { return ~(bit_of(lane) - 1); });
    case Special::DynamicSharedBytes: return uniform(launch.dynamic_shared_bytes);
  }
}

Warp::Status Warp::advance() {
  wake(Status::Polling);
  const std::vector<uint32_t>& depths = kernel().depths;
  do {
    while (true) {
      Path* deepest = nullptr;
      for (Path& path : paths_) {
        if (path.status == Status::Ready && (!deepest || depths[path.position] > depths[deepest->position]))
          deepest = &path;
      }
      if (!deepest) break;
      const Path path = std::exchange(*deepest, paths_.back());
      paths_.pop_back();
      position_ = path.position;
      follow(path.lanes);
    }
    if (std::ranges::count(paths_, Status::Polling, &Path::status) > 0) return Status::Polling;
  } while (join_warp_barriers());
  return paths_.empty() ? Status::Exited : Status::AtBarrier;
}

void Warp::follow(LaneMask lanes) {
  const Instruction* const code = kernel().code.data();
  Counters* const counters = block_->counters;
  for (;; ++position_) {
    const Instruction& instruction = code[position_];
    LaneMask mask = lanes;
    if (instruction.guard != kNoSlot) mask &= true_lanes((*this)[instruction.guard]) ^ instruction.guard_flip;
    if (mask == 0) continue;
    if (counters) ++counters->instructions;
    if (instruction.flow == Flow::Next) [[likely]] {
      instruction.run(*this, instruction, mask);
      continue;
    }
    switch (instruction.flow) {
      case Flow::Next:
      case Flow::Join:
        if (paths_.empty()) continue;
        park(position_ + 1, mask, Status::Ready);
        break;
      case Flow::Branch:
        if (mask == lanes) {
          position_ = instruction.immediate - 1;
          continue;
        }
        park(instruction.immediate, mask, Status::Ready);
        break;
      case Flow::Exit:
        alive_ &= ~mask;
        wake(Status::AtCollective);
        break;
      case Flow::Collective:
      case Flow::WarpBarrier:
        if (missing_members(instruction, mask) == 0) {
          instruction.run(*this, instruction, mask);
          continue;
        }
        park(position_, mask, Status::AtCollective);
        break;
      case Flow::Barrier: park(position_, mask, Status::AtBarrier); break;
      case Flow::Poll:
        if (++polls_ > kMostPolls)
          fail(Result::LaunchTimeout, "a warp spins for ever. Blocks start in no fixed order, and few run at once");
        instruction.run(*this, instruction, mask);
        // The lanes that skipped it yield too, or the warp would stay apart.
        return park(position_ + 1, lanes, Status::Polling);
    }
    if (mask != lanes) park(position_ + 1, lanes & ~mask, Status::Ready);
    return;
  }
}

void Warp::park(uint32_t position, LaneMask lanes, Status status) {
  const auto same = std::ranges::find(paths_, position, &Path::position);
  if (same == paths_.end()) return paths_.push_back({position, lanes, status});
  same->lanes |= lanes;
  same->status = status == Status::AtCollective ? Status::Ready : status;  // Those it waited for may be here now.
}

void Warp::wake(Status status) {
  for (Path& path : paths_) {
    if (path.status == status) path.status = Status::Ready;
  }
}

LaneMask Warp::missing_members(const Instruction& instruction, LaneMask mask) const {
  const uint32_t* members = (*this)[instruction.members];
  LaneMask named = 0;
  LaneMask strangers = 0;
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const uint32_t active = -(mask >> lane & 1);
    named |= members[lane] & active;
    strangers |= ~members[lane] & active & (1U << lane);
  }
  if (strangers) fail(Result::LaunchFailed, "lanes %#x run a warp operation whose mask leaves them out", strangers);
  return named & alive_ & ~mask;
}

bool Warp::join_warp_barriers() {
  const std::vector<Instruction>& code = kernel().code;
  const auto at_warp_barrier = [&](const Path& path) { return code[path.position].flow == Flow::WarpBarrier; };
  LaneMask arrived = 0;
  for (const Path& path : paths_) arrived |= at_warp_barrier(path) ? path.lanes : 0;
  for (const Path& path : paths_) {
    if (path.status != Status::AtCollective) continue;
    position_ = path.position;
    const LaneMask missing = missing_members(code[position_], path.lanes) & ~(at_warp_barrier(path) ? arrived : 0);
    if (missing) fail(Result::LaunchFailed, "divergent warp operation: lanes %#x never come to it", missing);
  }
  if (arrived == 0) return false;
  for (const Path& path : std::exchange(paths_, {})) {
    if (at_warp_barrier(path)) {
      code[path.position].run(*this, code[path.position], path.lanes);
      park(path.position + 1, path.lanes, Status::Ready);
    } else {
      park(path.position, path.lanes, path.status);
    }
  }
  return true;
}

const Instruction& Warp::barrier() const {
  if (alive_ != lanes_) fail(Result::LaunchFailed, "divergent barrier: some threads exit while others wait at it");
  if (paths_.size() > 1) fail(Result::LaunchFailed, "divergent barrier: a warp's threads wait at different ones");
  return kernel().code[paths_.front().position];
}

void Warp::leave_barrier() {
  const Instruction& instruction = barrier();
  if (instruction.run) instruction.run(*this, instruction, lanes_);
  paths_.front() = {paths_.front().position + 1, lanes_, Status::Ready};
}

}  // namespace thor::emulator
