#include <cinttypes>
#include <cstring>

#include "driver/stream.h"
#include "machine/device_memory.h"

namespace thor::emulator {
namespace {

constexpr Handle kLegacyStream = 1;

enum class Side : uint8_t { Host, Device, Either };

/// Whether the range is ordinary host memory. A range that the call may not use is a fault.
bool is_pageable(Address address, size_t bytes, Side side) {
  const Allocation* allocation = allocation_at(address);
  if (!allocation && side != Side::Device) return true;
  if (!allocation || !allocation->holds(address, bytes))
    fail(Result::InvalidValue, "out-of-bounds access: no allocation holds the %zu bytes at %#" PRIx64, bytes, address);
  if (allocation->free_requested) fail(Result::InvalidValue, "the memory at %#" PRIx64 " was freed", address);
  if (side == Side::Host && !allocation->is_host())
    fail(Result::InvalidValue, "%#" PRIx64 " is device memory, where host memory is expected", address);
  return false;
}

std::byte* bytes_at(Address address, size_t bytes, Access access) {
  const Allocation& allocation = accessible_allocation(address, bytes, access);
  return allocation.data + (address - allocation.address);
}

/// Pageable memory is read before the call returns, and written before it returns. Everything else is deferred.
void copy(Address to, Side to_side, Address from, Side from_side, size_t bytes, Handle handle) {
  const std::shared_ptr<Stream> stream = stream_named(handle);
  if (bytes == 0) return;
  const bool to_pageable = is_pageable(to, bytes, to_side);
  const bool from_pageable = is_pageable(from, bytes, from_side);
  const auto* host_source = reinterpret_cast<const std::byte*>(from);
  // A graph keeps the address instead, and reads it at each launch.
  std::vector<std::byte> staged;
  if (from_pageable && !stream->capture) staged.assign(host_source, host_source + bytes);
  const OperationPointer operation = submit(*stream, [=, staged = std::move(staged)] {
    const std::byte* source = !staged.empty() ? staged.data()
                              : from_pageable ? host_source
                                              : bytes_at(from, bytes, Access::Read);
    std::memmove(to_pageable ? reinterpret_cast<std::byte*>(to) : bytes_at(to, bytes, Access::Write), source, bytes);
  });
  if (!to_pageable) return;
  complete(operation);
  stream->device->check_health();
}

/// The forms without `Async` wait only when pinned memory is read or host memory is written.
void copy_on_legacy_stream(Address to, Side to_side, Address from, Side from_side, size_t bytes) {
  copy(to, to_side, from, from_side, bytes, kLegacyStream);
  const auto is_pinned = [](Address address) { return allocation_at(address) && allocation_at(address)->is_host(); };
  if (is_pinned(to) || is_pinned(from)) synchronize(*stream_named(kLegacyStream));
}

void fill(Address address, uint32_t value, size_t width, size_t count, Handle stream) {
  if (count == 0) return;
  if (address % width != 0) fail(Result::InvalidValue, "misaligned fill at %#" PRIx64, address);
  is_pageable(address, width * count, Side::Device);
  submit(*stream_named(stream), [=] {
    std::byte* memory = bytes_at(address, width * count, Access::Write);
    for (size_t index = 0; index < count; ++index) std::memcpy(memory + index * width, &value, width);
  });
}

}  // namespace

THOR_EXPORT Result cuMemcpyHtoDAsync_v2(Address to, Address from, size_t bytes, Handle stream) {
  return call(__func__, [&] { copy(to, Side::Device, from, Side::Host, bytes, stream); });
}

THOR_EXPORT Result cuMemcpyDtoHAsync_v2(Address to, Address from, size_t bytes, Handle stream) {
  return call(__func__, [&] { copy(to, Side::Host, from, Side::Device, bytes, stream); });
}

THOR_EXPORT Result cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Handle stream) {
  return call(__func__, [&] { copy(to, Side::Device, from, Side::Device, bytes, stream); });
}

THOR_EXPORT Result cuMemcpyAsync(Address to, Address from, size_t bytes, Handle stream) {
  return call(__func__, [&] { copy(to, Side::Either, from, Side::Either, bytes, stream); });
}

THOR_EXPORT Result cuMemcpyPeerAsync(Address to, Handle to_context, Address from, Handle from_context, size_t bytes,
                                     Handle stream) {
  return call(__func__, [&] {
    for (const auto& [address, context] : {std::pair(to, to_context), std::pair(from, from_context)}) {
      const Allocation* allocation = allocation_at(address);
      if (allocation && allocation->device != device_of_context(context).ordinal)
        fail(Result::InvalidValue, "%#" PRIx64 " is not memory of the context given with it", address);
    }
    copy(to, Side::Device, from, Side::Device, bytes, stream);
  });
}

THOR_EXPORT Result cuMemcpyHtoD_v2(Address to, Address from, size_t bytes) {
  return call(__func__, [&] { copy_on_legacy_stream(to, Side::Device, from, Side::Host, bytes); });
}

THOR_EXPORT Result cuMemcpyDtoH_v2(Address to, Address from, size_t bytes) {
  return call(__func__, [&] { copy_on_legacy_stream(to, Side::Host, from, Side::Device, bytes); });
}

THOR_EXPORT Result cuMemcpyDtoD_v2(Address to, Address from, size_t bytes) {
  return call(__func__, [&] { copy_on_legacy_stream(to, Side::Device, from, Side::Device, bytes); });
}

THOR_EXPORT Result cuMemsetD8Async(Address address, uint8_t value, size_t count, Handle stream) {
  return call(__func__, [&] { fill(address, value, sizeof value, count, stream); });
}

THOR_EXPORT Result cuMemsetD32Async(Address address, uint32_t value, size_t count, Handle stream) {
  return call(__func__, [&] { fill(address, value, sizeof value, count, stream); });
}

THOR_EXPORT Result cuMemsetD8_v2(Address address, uint8_t value, size_t count) {
  return cuMemsetD8Async(address, value, count, kLegacyStream);
}

THOR_EXPORT Result cuMemsetD32_v2(Address address, uint32_t value, size_t count) {
  return cuMemsetD32Async(address, value, count, kLegacyStream);
}

}  // namespace thor::emulator
