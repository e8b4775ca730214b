#include <cinttypes>

#include "driver/graph.h"
#include "machine/device_memory.h"

namespace thor::emulator {
namespace {

using Origin = Allocation::Origin;
using State = Allocation::State;

constexpr int kReleaseThreshold = 4;

enum class PointerAttribute : int {
  Context = 1,
  MemoryType,
  DevicePointer,
  HostPointer,
  IsManaged = 8,
  DeviceOrdinal,
  RangeStart = 11,
  RangeSize,
};

uint64_t free_bytes(const Device& device) {
  return device.memory_limit - std::min(device.memory_limit, allocated_bytes(device.ordinal));
}

Allocation& allocate_on(const Device& device, size_t bytes, Origin origin) {
  if (bytes == 0) fail(Result::InvalidValue, "an allocation of zero bytes");
  if (origin != Origin::Pinned && bytes > free_bytes(device)) decline(Result::OutOfMemory);
  return allocate(bytes, device.ordinal, origin);
}

/// The allocation that starts at `address`, if it is of one of these origins and is not being freed already.
Allocation& claim_for_freeing(Address address, Origin first, Origin last) {
  Allocation* allocation = allocation_at(address);
  if (!allocation || allocation->address != address || allocation->origin < first || allocation->origin > last)
    fail(Result::InvalidValue, "%#" PRIx64 " is not the start of an allocation that this call may free", address);
  if (allocation->free_requested) fail(Result::InvalidValue, "%#" PRIx64 " is freed twice", address);
  allocation->free_requested = true;
  return *allocation;
}

/// As a real driver does, it first waits for the device that owns the memory.
void free_when_idle(Address address, Origin first, Origin last) {
  forbid_unless_capture_is_relaxed();
  Allocation& allocation = claim_for_freeing(address, first, last);
  for (Device& device : devices()) {
    if (allocation.is_host() || allocation.device == device.ordinal) synchronize(device);
  }
  release(allocation);
}

Address allocate_in_order(size_t bytes, Stream& stream) {
  // A pool can reuse what the stream has been asked to free.
  if (bytes > free_bytes(*stream.device) && !stream.capture) complete(OperationPointer(stream.last));
  Allocation* allocation = &allocate_on(*stream.device, bytes, stream.capture ? Origin::Graph : Origin::Pool);
  allocation->state = State::Promised;
  if (stream.capture) {
    stream.capture->graph->possessions.emplace_back(nullptr, [allocation](void* /*null*/) {
      if (allocation->state != State::Live) release(*allocation);
    });
  }
  submit(stream, [allocation] { allocation->state = State::Live; });
  return allocation->address;
}

const Allocation& known_allocation(Address address) {
  const Allocation* allocation = allocation_at(address);
  if (!allocation || allocation->free_requested) decline(Result::InvalidValue);
  return *allocation;
}

void describe_pointer(void* value, PointerAttribute attribute, Address address) {
  const Allocation& allocation = known_allocation(address);
  auto* wide = static_cast<uint64_t*>(value);
  auto* narrow = static_cast<int*>(value);
  switch (attribute) {
    case PointerAttribute::Context:  // Memory from a pool belongs to none.
      return give(wide, allocation.origin == Origin::Pool ? 0 : device_numbered(allocation.device).context());
    case PointerAttribute::MemoryType: return give(narrow, allocation.is_host() ? 1 : 2);
    case PointerAttribute::HostPointer:
      if (!allocation.is_host()) decline(Result::InvalidValue);
      [[fallthrough]];
    case PointerAttribute::DevicePointer: return give(wide, address);
    case PointerAttribute::IsManaged: return give(narrow, 0);
    case PointerAttribute::DeviceOrdinal: return give(narrow, allocation.device);
    case PointerAttribute::RangeStart: return give(wide, allocation.address);
    case PointerAttribute::RangeSize: return give(wide, allocation.bytes);
  }
  fail(Result::InvalidValue, "the emulator does not know pointer attribute %d", static_cast<int>(attribute));
}

}  // namespace

THOR_EXPORT Result cuMemGetInfo_v2(size_t* available, size_t* total) {
  return call(__func__, [&] {
    give(available, free_bytes(current_device()));
    give(total, current_device().memory_limit);
  });
}

THOR_EXPORT Result cuMemAlloc_v2(Address* address, size_t bytes) {
  return call(__func__, [&] {
    forbid_unless_capture_is_relaxed();
    *address = allocate_on(current_device(), bytes, Origin::Plain).address;
  });
}

THOR_EXPORT Result cuMemFree_v2(Address address) {
  return call(__func__, [&] {
    if (address != 0) free_when_idle(address, Origin::Plain, Origin::Pool);
  });
}

THOR_EXPORT Result cuMemAllocAsync(Address* address, size_t bytes, Handle stream) {
  return call(__func__, [&] { *address = allocate_in_order(bytes, *stream_named(stream)); });
}

THOR_EXPORT Result cuMemFreeAsync(Address address, Handle handle) {
  return call(__func__, [&] {
    const std::shared_ptr<Stream> stream = stream_named(handle);
    const bool in_graph = stream->capture != nullptr;
    Allocation* allocation = in_graph ? &claim_for_freeing(address, Origin::Graph, Origin::Graph)
                                      : &claim_for_freeing(address, Origin::Plain, Origin::Pool);
    submit(*stream, [allocation, in_graph] {
      if (allocation->state != State::Live) fail(Result::IllegalAddress, "memory is freed before it is allocated");
      allocation->state = State::Freed;
      if (!in_graph) release(*allocation);
    });
  });
}

/// A device's pool has the handle of its context. It keeps no memory, so its settings change nothing.
THOR_EXPORT Result cuDeviceGetDefaultMemPool(Handle* pool, int device) {
  return call(__func__, Needs::Initialization, [&] { *pool = device_numbered(device).context(); });
}

THOR_EXPORT Result cuMemPoolSetAttribute(Handle pool, int attribute, const uint64_t* /*value*/) {
  return call(__func__, Needs::Initialization, [&] {
    if (attribute != kReleaseThreshold)
      fail(Result::InvalidValue, "the emulator does not know pool attribute %d", attribute);
    device_of_context(pool);
  });
}

THOR_EXPORT Result cuMemPoolTrimTo(Handle pool, size_t /*bytes*/) {
  return call(__func__, Needs::Initialization, [&] { device_of_context(pool); });
}

THOR_EXPORT Result cuMemHostAlloc(Address* address, size_t bytes, unsigned /*flags*/) {
  return call(__func__, [&] {
    forbid_unless_capture_is_relaxed();
    *address = allocate_on(current_device(), bytes, Origin::Pinned).address;
  });
}

THOR_EXPORT Result cuMemAllocHost_v2(Address* address, size_t bytes) { return cuMemHostAlloc(address, bytes, 0); }

THOR_EXPORT Result cuMemFreeHost(Address address) {
  return call(__func__, [&] { free_when_idle(address, Origin::Pinned, Origin::Pinned); });
}

THOR_EXPORT Result cuMemHostRegister_v2(void* memory, size_t bytes, unsigned /*flags*/) {
  return call(__func__, [&] {
    if (allocation_at(reinterpret_cast<Address>(memory))) fail(Result::InvalidValue, "the memory is pinned already");
    register_host_memory(memory, bytes, current_device().ordinal);
  });
}

THOR_EXPORT Result cuMemHostUnregister(Address address) {
  return call(__func__, [&] { free_when_idle(address, Origin::Registered, Origin::Registered); });
}

THOR_EXPORT Result cuMemHostGetDevicePointer_v2(Address* device_address, Address address, unsigned /*flags*/) {
  return call(__func__, [&] { describe_pointer(device_address, PointerAttribute::HostPointer, address); });
}

THOR_EXPORT Result cuPointerGetAttribute(void* value, PointerAttribute attribute, Address address) {
  return call(__func__, Needs::Initialization, [&] { describe_pointer(value, attribute, address); });
}

THOR_EXPORT Result cuMemGetAddressRange_v2(Address* start, size_t* bytes, Address address) {
  return call(__func__, [&] {
    give(start, known_allocation(address).address);
    give(bytes, known_allocation(address).bytes);
  });
}

}  // namespace thor::emulator
