// Loads, stores and asynchronous copies.

#include <algorithm>
#include <cstring>

#include "fault.h"
#include "instructions/addressing.h"
#include "instructions/kernel_builder.h"
#include "instructions/lanewise.h"
#include "machine/shared_memory.h"

namespace thor::emulator {
namespace {

constexpr uint32_t kMostBytes = 32;

template <typename T>
T read_as(const std::byte* memory) {
  T value;
  std::memcpy(&value, memory, sizeof value);
  return value;
}

/// `Held` is as wide as the registers, which may be wider than what is loaded.
template <typename T, typename Held>
void load_lanes(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const uint32_t bytes = sizeof(T) * instruction.count;
  Places places = locate(warp, instruction, mask, bytes, Access::Read);
  if (places.shared) warp.block().shared->read(warp.index(), places.shared, places.addresses, bytes, places.pointers);
  for (int element = 0; element < instruction.count; ++element) {
    uint32_t* destination = warp[instruction.operands[element]];
    for (const int lane : Lanes{mask})
      put<Held>(destination, lane, read_as<T>(places.pointers[lane] + element * sizeof(T)));
  }
}

/// Every kernel starts with a few of these, in which all lanes read the same place.
template <typename T, typename Held>
void load_parameter(Warp& warp, const Instruction& instruction, LaneMask mask) {
  if (mask != kAllLanes) return load_lanes<T, Held>(warp, instruction, mask);
  const T value = read_as<T>(warp.block().launch->parameters.data() + instruction.immediate);
  uint32_t* destination = warp[instruction.operands[0]];
  for (int lane = 0; lane < kLanes; ++lane) put<Held>(destination, lane, value);
}

template <typename T>
void store_lanes(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const uint32_t bytes = sizeof(T) * instruction.count;
  Places places = locate(warp, instruction, mask, bytes, Access::Write);
  PerLane<std::array<std::byte, kMostBytes>> staged;
  for (const int lane : Lanes{places.shared}) places.pointers[lane] = staged[lane].data();
  for (int element = 0; element < instruction.count; ++element) {
    const uint32_t* source = warp[instruction.operands[element]];
    for (const int lane : Lanes{mask}) {
      const T value = get<T>(source, lane);
      std::memcpy(places.pointers[lane] + element * sizeof(T), &value, sizeof value);
    }
  }
  for (const int lane : Lanes{places.shared})
    warp.block().shared->write(warp.thread(lane), places.addresses[lane], staged[lane].data(), bytes);
}

template <typename Make>
Handler for_element(Type type, Make make) {
  const bool is_signed = type.kind == Kind::Signed;
  if (type.bytes == 1) return is_signed ? make(int8_t{}) : make(uint8_t{});
  if (type.bytes == 2) return is_signed ? make(int16_t{}) : make(uint16_t{});
  if (type.bytes == 4) return is_signed ? make(int32_t{}) : make(uint32_t{});
  return make(uint64_t{});
}

void load_or_store(Decoder& decoder) {
  const bool is_load = decoder.name() != "st";
  const bool contended = take_memory_hints(decoder);
  const Space space = decoder.take_space();
  const int count = 1 << (decoder.take_any({"v2", "v4", "v8"}) + 1);
  const Type type = decoder.take_type();
  const uint32_t bytes = type.bytes * count;
  const std::span<const ptx::Operand> values = decoder.elements(is_load ? 0 : 1);
  decoder.require(std::ssize(values) == count && bytes <= kMostBytes);
  if (bytes == kMostBytes) decoder.require_target(100);

  decltype(Instruction::operands) slots{};
  for (int index = 0; index < count; ++index)
    slots[index] = is_load ? decoder.result(values[index], type) : decoder.source(values[index], type);
  Instruction& instruction = decoder.emit_access(nullptr, is_load ? 1 : 0, space, bytes);
  instruction.operands = slots;
  instruction.count = count;
  const bool wide = is_load && decoder.is_wide(values.front());
  const bool is_parameter = instruction.space == Space::Parameter && instruction.address == decoder.constant(0) &&
                            count == 1 && instruction.immediate + bytes <= decoder.builder().kernel().parameter_bytes;
  instruction.run = for_element(type, [&]<typename T>(T) -> Handler {
    if (!is_load) return store_lanes<std::make_unsigned_t<T>>;
    if (wide || sizeof(T) == 8) return is_parameter ? load_parameter<T, int64_t> : load_lanes<T, int64_t>;
    return is_parameter ? load_parameter<T, int32_t> : load_lanes<T, int32_t>;
  });
  if (contended && instruction.space != Space::Local) mark_as_poll(decoder, instruction);
}

/// Operand 0 says how many of the `count` bytes to read; the rest are zero. The next instruction holds the destination.
void start_copies(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const Instruction& target = (&instruction)[1];
  const uint32_t bytes = instruction.count;
  const uint32_t* lengths = warp[instruction.operands[0]];
  PerLane<std::array<std::byte, 16>> staged{};
  LaneMask whole = 0;
  for (const int lane : Lanes{mask}) {
    if (lengths[lane] > bytes) fail(Result::LaunchFailed, "cp.async reads %u bytes to write %u", lengths[lane], bytes);
    if (lengths[lane] == bytes) {
      whole |= bit_of(lane);
    } else if (lengths[lane] > 0) {
      const Places start = locate(warp, instruction, bit_of(lane), 1, Access::Read);
      if (start.addresses[lane] % bytes != 0) fail(Result::MisalignedAddress, "misaligned source of cp.async");
      accessible_allocation(start.addresses[lane], lengths[lane], Access::Read);
      std::memcpy(staged[lane].data(), start.pointers[lane], lengths[lane]);
    }
  }
  const Places sources = locate(warp, instruction, whole, bytes, Access::Read);
  const Places targets = locate(warp, target, mask, bytes, Access::Write);
  for (const int lane : Lanes{mask}) {
    const std::byte* data = whole & bit_of(lane) ? sources.pointers[lane] : staged[lane].data();
    warp.block().shared->start_copy(warp.thread(lane), targets.addresses[lane], data, bytes);
    warp.pending_copies[lane].push_back(
        {static_cast<uint32_t>(targets.addresses[lane]), bytes, warp.committed_groups[lane]});
  }
}

void commit_copies(Warp& warp, const Instruction& /*instruction*/, LaneMask mask) {
  for (const int lane : Lanes{mask}) ++warp.committed_groups[lane];
}

/// Finishes all but the latest `immediate` groups.
void wait_for_copies(Warp& warp, const Instruction& instruction, LaneMask mask) {
  for (const int lane : Lanes{mask}) {
    std::vector<PendingCopy>& copies = warp.pending_copies[lane];
    auto copy = copies.begin();
    for (; copy != copies.end() && warp.committed_groups[lane] - copy->group > instruction.immediate; ++copy)
      warp.block().shared->finish_copy(copy->address, copy->bytes);
    copies.erase(copies.begin(), copy);
  }
}

void do_nothing(Warp& /*warp*/, const Instruction& /*instruction*/, LaneMask /*mask*/) {}

void copy_asynchronously(Decoder& decoder) {
  decoder.require(decoder.take("async"));
  decoder.require_target(80);
  if (const int form = decoder.take_any({"commit_group", "wait_all", "wait_group"}); form >= 0) {
    if (form != 2) decoder.emit(commit_copies);
    const int64_t newest = form == 2 ? static_cast<int64_t>(decoder.integer(0)) : 0;
    if (form != 0) decoder.emit(wait_for_copies).immediate = newest;
    return;
  }
  const bool skips_l1 = decoder.take_one({"ca", "cg"});
  const bool has_policy = decoder.take("L2::cache_hint");
  if (has_policy) decoder.operand(decoder.operand_count() - 1);
  decoder.ignore_prefixed("L2::");
  decoder.require(decoder.take_space() == Space::Shared && decoder.take_space() == Space::Global);
  const uint64_t bytes = decoder.integer(2);
  decoder.require(bytes == 16 || (!skips_l1 && (bytes == 4 || bytes == 8)));

  Slot length = decoder.constant(bytes);
  if (decoder.operand_count() - has_policy > 3) {
    const Slot given = decoder.source(3, kWord);
    if (decoder.is_predicate(decoder.operand(3))) {
      const Slot full = std::exchange(length, decoder.temporary());
      decoder.emit(lanewise([](uint32_t ignore, uint32_t all) { return ignore ? 0 : all; }), {length, given, full});
    } else {
      length = given;
    }
  }
  Instruction& source = decoder.emit_access(start_copies, 1, Space::Global, bytes);
  source.operands[0] = length;
  source.count = bytes;
  decoder.emit_access(do_nothing, 0, Space::Shared, bytes);
}

void prefetch(Decoder& decoder) {
  decoder.take_space();
  decoder.ignore_prefixed("L");
  decoder.operand(0);
}

constexpr Opcode kOpcodes[] = {
    {"ld", load_or_store},       {"ldu", load_or_store}, {"st", load_or_store},
    {"cp", copy_asynchronously}, {"prefetch", prefetch},
};

}  // namespace

Opcodes memory_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
