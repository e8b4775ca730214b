#pragma once

#include <cstddef>

#include "instructions/decoder.h"
#include "machine/warp.h"

namespace thor::emulator {

/// Where one instruction's accesses go. They have been counted, and checked for alignment.
struct Places {
  PerLane<uint64_t> addresses;
  PerLane<std::byte*> pointers;  ///< Checked for bounds. Not for the lanes of `shared`.
  LaneMask shared = 0;           ///< These lanes must go through the block's `SharedMemory`.
};

Places locate(Warp& warp, const Instruction& instruction, LaneMask mask, uint32_t bytes, Access access);

/// Takes the modifiers about caches, scopes and ordering, none of which changes a result here. Returns whether they say
/// that another thread may be writing the location.
bool take_memory_hints(Decoder& decoder);

/// Lets the other threads run after the instruction.
void mark_as_poll(Decoder& decoder, Instruction& instruction);

}  // namespace thor::emulator
