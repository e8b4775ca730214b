#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/types.h"

namespace thor::emulator {

inline constexpr int kLanes = 32;
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

/// Where a value lies in a warp's registers: a plane with a word for each lane. A 64-bit value fills the two planes
/// after that one instead, so a literal or a temporary can be either. A predicate is a word that is 0 or 1.
using Slot = uint32_t;
inline constexpr Slot kNoSlot = ~Slot{0};
inline constexpr int kPlanesOfWideSlot = 3;

/// Where the spaces that are not global memory appear among generic addresses.
inline constexpr uint64_t window_of(Space space) {
  return space == Space::Shared || space == Space::Local || space == Space::Parameter
             ? (uint64_t{0x70} + static_cast<uint64_t>(space)) << 56
             : 0;
}

class Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, LaneMask);

/// What the scheduler does about an instruction.
enum class Flow : uint8_t {
  Next,
  Join,    ///< A label, where lanes that diverged may meet.
  Branch,  ///< To `immediate`.
  Exit,
  Collective,   ///< Waits for the lanes that `members` names.
  WarpBarrier,  ///< A collective that also meets others of its kind elsewhere in the code.
  Barrier,      ///< Waits for the block. Its handler, if any, then runs for each warp.
  Poll,         ///< May be waiting for another thread, so the others run next.
};

/// One step for a whole warp. A PTX statement becomes one or a few of these.
struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::Next;
  Space space = Space::Generic;
  uint8_t count = 1;    ///< Of vector elements or matrices.
  uint8_t variant = 0;  ///< The handler's to interpret.
  Slot guard = kNoSlot;
  LaneMask guard_flip = 0;
  std::array<Slot, 14> operands{};  ///< Results first.
  Slot address = kNoSlot;
  Slot members = kNoSlot;
  bool wide_address = true;
  Type type;
  Type other_type;
  int64_t immediate = 0;
  Handler inner = nullptr;  ///< What a wrapping handler runs.
};

enum class Special : uint8_t {
  ThreadX,
  ThreadY,
  ThreadZ,
  BlockSizeX,
  BlockSizeY,
  BlockSizeZ,
  BlockX,
  BlockY,
  BlockZ,
  GridSizeX,
  GridSizeY,
  GridSizeZ,
  Lane,
  WarpIndex,
  LanesEqual,
  LanesBelow,
  LanesUpTo,
  LanesAbove,
  LanesFrom,
  DynamicSharedBytes,
};

struct Extent {
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

/// An entry point with its calls inlined, ready to run.
struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<std::string_view> statements;  ///< The PTX behind each instruction.
  std::vector<uint32_t> depths;              ///< Of each instruction in the post-dominator tree.
  std::vector<std::pair<Slot, uint64_t>> constants;
  std::vector<std::pair<Slot, Special>> specials;
  uint32_t register_words = 0;

  std::vector<Extent> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t local_bytes = 0;
  std::vector<Extent> shared_arrays;  ///< With gaps between them, so that an overrun is seen.
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_offset = 0;
  uint32_t shared_granule = 16;  ///< The narrowest access that may touch shared memory.

  uint32_t most_threads = 0;
  uint32_t required_threads = 0;
  bool has_barriers = false;
  bool has_polls = false;
};

/// Lanes that are deeper run first. So those that reach the point where a branch's arms meet wait there for the rest.
std::vector<uint32_t> post_dominator_depths(const std::vector<Instruction>& code);

}  // namespace thor::emulator
