#include "instructions/addressing.h"

#include <cinttypes>

#include "fault.h"
#include "instructions/kernel_builder.h"
#include "machine/counters.h"

namespace thor::emulator {
namespace {

void locate_global(Warp& warp, Places& places, LaneMask mask, uint32_t bytes, Access access) {
  const BlockState& block = warp.block();
  const Allocation*& allocation = block.recent_allocations[warp.position()];
  while (mask != 0) {
    const uint64_t first = places.addresses[*Lanes{mask}];
    if (!allocation || !allocation->holds(first, bytes)) {
      allocation = &accessible_allocation(first, bytes, access);
      if (!allocation->is_host() && !(block.devices >> allocation->device & 1)) {
        fail(Result::IllegalAddress, "%s at %#" PRIx64 ", which is device %d's memory, without peer access",
             name_of(access), first, allocation->device);
      }
    }
    const uint64_t start = allocation->address;
    const uint64_t last = allocation->bytes - bytes;
    const auto data = reinterpret_cast<uintptr_t>(allocation->data);
    uint64_t inside = 0;
    for (uint64_t lane = 0; lane < kLanes; ++lane) inside |= uint64_t{places.addresses[lane] - start <= last} << lane;
    inside &= mask;
    const auto point = [&](int lane) {
      places.pointers[lane] = reinterpret_cast<std::byte*>(data + places.addresses[lane] - start);
    };
    if (inside == kAllLanes) {
      for (int lane = 0; lane < kLanes; ++lane) point(lane);
    } else {
      for (const int lane : Lanes{static_cast<LaneMask>(inside)}) point(lane);
    }
    if (block.counters) block.counters->count_global(*allocation, places.addresses, inside, bytes, access);
    mask &= ~inside;
  }
}

void locate_in(Space space, Warp& warp, Places& places, LaneMask mask, uint32_t bytes, Access access) {
  Counters* counters = warp.block().counters;
  if (space == Space::Global) return locate_global(warp, places, mask, bytes, access);
  if (space == Space::Shared) {
    places.shared = mask;
    if (counters) counters->count_shared(places.addresses, mask, bytes);
    return;
  }
  const bool is_local = space == Space::Local;
  const uint64_t size = is_local ? warp.kernel().local_bytes : warp.kernel().parameter_bytes;
  if (!is_local && access != Access::Read) fail(Result::IllegalAddress, "%s of a kernel's parameter", name_of(access));
  if (is_local && counters) counters->count_local(mask, bytes);
  for (const int lane : Lanes{mask}) {
    const uint64_t offset = places.addresses[lane];
    if (offset > size || offset + bytes > size) {
      fail(Result::IllegalAddress, "out-of-bounds %s at offset %" PRId64 " of %" PRIu64 " bytes of %s", name_of(access),
           static_cast<int64_t>(offset), size, is_local ? "local memory" : "parameters");
    }
    places.pointers[lane] =
        (is_local ? warp.local_memory(lane) : const_cast<std::byte*>(warp.block().launch->parameters.data())) + offset;
  }
}

}  // namespace

Places locate(Warp& warp, const Instruction& instruction, LaneMask mask, uint32_t bytes, Access access) {
  Places places;
  const uint32_t* base = warp[instruction.address];
  const auto offset = static_cast<uint64_t>(instruction.immediate);
  const uint64_t kept = instruction.wide_address && instruction.space != Space::Shared ? UINT64_MAX : UINT32_MAX;
  if (instruction.wide_address) {
    for (int lane = 0; lane < kLanes; ++lane) places.addresses[lane] = (get<uint64_t>(base, lane) + offset) & kept;
  } else {
    for (int lane = 0; lane < kLanes; ++lane) places.addresses[lane] = (base[lane] + offset) & kept;
  }
  uint64_t all_bits = 0;
  for (const uint64_t address : places.addresses) all_bits |= address;
  for (const int lane : Lanes{all_bits & (bytes - 1) ? mask : 0}) {
    if (places.addresses[lane] % bytes == 0) continue;
    fail(Result::MisalignedAddress, "misaligned %s of %u bytes at %#" PRIx64 " by thread %u", name_of(access), bytes,
         places.addresses[lane], warp.thread(lane));
  }

  if (instruction.space != Space::Generic) {
    locate_in(instruction.space, warp, places, mask, bytes, access);
    return places;
  }
  for (const Space space : {Space::Shared, Space::Local, Space::Parameter}) {
    LaneMask inside = 0;
    for (const int lane : Lanes{mask}) {
      if (places.addresses[lane] >> 56 != window_of(space) >> 56) continue;
      places.addresses[lane] -= window_of(space);
      inside |= bit_of(lane);
    }
    if (inside) locate_in(space, warp, places, inside, bytes, access);
    mask &= ~inside;
  }
  locate_global(warp, places, mask, bytes, access);
  return places;
}

bool take_memory_hints(Decoder& decoder) {
  if (decoder.take("L2::cache_hint")) decoder.operand(decoder.operand_count() - 1);
  decoder.ignore_prefixed("L1::");
  decoder.ignore_prefixed("L2::");
  decoder.take("nc");
  decoder.take_any({"ca", "cg", "cs", "lu", "wb", "wt"});
  decoder.take_any({"cta", "gpu", "sys"});
  decoder.take("weak");
  return decoder.take_any({"volatile", "cv", "relaxed", "acquire", "release", "acq_rel"}) >= 0;
}

void mark_as_poll(Decoder& decoder, Instruction& instruction) {
  instruction.flow = Flow::Poll;
  decoder.builder().kernel().has_polls = true;
}

}  // namespace thor::emulator
