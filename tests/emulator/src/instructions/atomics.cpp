#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "instructions/addressing.h"
#include "instructions/narrow_floats.h"
#include "machine/shared_memory.h"

namespace thor::emulator {
namespace {

enum class Update : uint8_t { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, CompareAndSwap };

uint64_t float_sum(uint64_t a, uint64_t b, Type type, bool is_global) {
  if (type.kind == Kind::F64) return std::bit_cast<uint64_t>(std::bit_cast<double>(a) + std::bit_cast<double>(b));
  if (type.kind == Kind::F32) {
    const auto flushed = [&](float value) {
      return is_global && std::abs(value) < std::numeric_limits<float>::min() ? std::copysign(0.0F, value) : value;
    };
    const auto input = [&](uint64_t bits) { return flushed(std::bit_cast<float>(static_cast<uint32_t>(bits))); };
    return std::bit_cast<uint32_t>(canonical(flushed(input(a) + input(b))));
  }
  const auto element = [&](int shift) {
    const auto input = type.kind == Kind::F16 ? widen<Kind::F16> : widen<Kind::BF16>;
    return narrow(double{input(a >> shift)} + input(b >> shift), type.kind) << shift;
  };
  return element(0) | (type.paired ? element(16) : 0);
}

uint64_t updated(const Instruction& instruction, uint64_t old, uint64_t b, uint64_t c, bool is_global) {
  const Type type = instruction.type;
  const uint64_t sign = type.kind == Kind::Signed ? uint64_t{1} << (8 * type.bytes - 1) : 0;
  switch (static_cast<Update>(instruction.variant)) {
    case Update::Add: return type.is_float() ? float_sum(old, b, type, is_global) : old + b;
    case Update::Min: return std::min(old ^ sign, b ^ sign) ^ sign;
    case Update::Max: return std::max(old ^ sign, b ^ sign) ^ sign;
    case Update::And: return old & b;
    case Update::Or: return old | b;
    case Update::Xor: return old ^ b;
    case Update::Increment: return old >= b ? 0 : old + 1;
    case Update::Decrement: return old == 0 || old > b ? b : old - 1;
    case Update::Exchange: return b;
    case Update::CompareAndSwap: return old == b ? c : old;
  }
  return old;
}

void update_lanes(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const uint32_t bytes = instruction.type.bytes;
  const Places places = locate(warp, instruction, mask, bytes, Access::Atomic);
  // Lanes take their turns in no promised order.
  const int first = static_cast<int>((warp.index() + warp.block().position.x + warp.position()) % kLanes);
  for (const int turn : Lanes{std::rotr(mask, first)}) {
    const int lane = (turn + first) % kLanes;
    const auto input = [&](int operand) {
      const uint32_t* planes = warp[instruction.operands[operand]];
      return bytes == 8 ? get<uint64_t>(planes, lane) : bytes == 4 ? planes[lane] : get<uint16_t>(planes, lane);
    };
    const bool is_shared = places.shared & bit_of(lane);
    std::byte* memory = is_shared
                            ? warp.block().shared->update_atomically(warp.thread(lane), places.addresses[lane], bytes)
                            : places.pointers[lane];
    uint64_t old = 0;
    std::memcpy(&old, memory, bytes);
    const uint64_t fresh = updated(instruction, old, input(1), input(2), !is_shared);
    std::memcpy(memory, &fresh, bytes);
    uint32_t* result = warp[instruction.operands[0]];
    bytes == 8 ? put(result, lane, old) : put<uint32_t>(result, lane, old);
  }
}

void atomic(Decoder& decoder) {
  const size_t address = decoder.name() == "atom" ? 1 : 0;
  take_memory_hints(decoder);
  decoder.take("noftz");
  const Space space = decoder.take_space();
  const auto update =
      static_cast<Update>(decoder.take_one({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  const Type type = decoder.take_type();
  decoder.require(update == Update::Add || !type.is_float());
  const Slot result = address == 1 ? decoder.result(0, type) : decoder.temporary();
  const Slot b = decoder.source(address + 1, type);
  const Slot c = update == Update::CompareAndSwap ? decoder.source(address + 2, type) : b;
  Instruction& instruction = decoder.emit_access(update_lanes, address, space, type.bytes);
  instruction.operands = {result, b, c};
  instruction.type = type;
  instruction.variant = static_cast<uint8_t>(update);
  // Locks are taken by exchanging, and flags are read by adding zero.
  if (update >= Update::Exchange || (address == 1 && b == decoder.constant(0))) mark_as_poll(decoder, instruction);
}

constexpr Opcode kOpcodes[] = {{"atom", atomic}, {"red", atomic}};

}  // namespace

Opcodes atomic_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
