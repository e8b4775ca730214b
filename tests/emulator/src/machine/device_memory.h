#pragma once

#include <cstddef>
#include <cstdint>

namespace thor::emulator {

enum class Access : uint8_t { Read, Write, Atomic };

const char* name_of(Access access);

/// A range that kernels and copies may use. The host cannot touch a device's addresses, whose bytes are kept elsewhere,
/// and they are never given out twice, so a stale pointer is always recognised.
struct Allocation {
  enum class State : uint8_t { Promised, Live, Freed };  // Promised: its stream has not come to the allocation yet.
  enum class Origin : uint8_t { Plain, Pool, Graph, Module, Pinned, Registered };

  uint64_t address = 0;
  uint64_t bytes = 0;
  std::byte* data = nullptr;
  int device = 0;
  Origin origin = Origin::Plain;
  State state = State::Live;
  bool free_requested = false;

  bool is_host() const { return origin >= Origin::Pinned; }
  bool holds(uint64_t start, uint64_t count) const {
    return start >= address && count <= bytes && start - address <= bytes - count;
  }
};

/// Its bytes start as 0xff, which is a NaN in every float type. It may decline with `OutOfMemory`.
Allocation& allocate(uint64_t bytes, int device, Allocation::Origin origin);
Allocation& register_host_memory(void* memory, uint64_t bytes, int device);
void release(Allocation& allocation);

/// The allocation that holds `address`, freed or not, or null.
Allocation* allocation_at(uint64_t address);
/// The live allocation that holds all these bytes. Anything else is a fault.
Allocation& accessible_allocation(uint64_t address, uint64_t bytes, Access access);

uint64_t allocated_bytes(int device);
uint64_t pinned_bytes();

}  // namespace thor::emulator
