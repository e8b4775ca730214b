// Instructions in which the lanes of a warp exchange values.

#include <algorithm>

#include "instructions/lanewise.h"

namespace thor::emulator {
namespace {

/// What a lane gets from one that does not take part: a NaN as a float32, as two halves and as half of a float64.
constexpr uint32_t kUndefined = 0x7ffd7ead;

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

/// Operands: the value and the predicate that result, then the sources.
Instruction& emit_collective(Decoder& decoder, Handler handler, Type result, std::initializer_list<Slot> sources) {
  decoder.require(decoder.take("sync"));
  const std::span<const ptx::Operand> results = decoder.elements(0);
  const Slot members = decoder.source(decoder.operand_count() - 1, kWord);
  Instruction& instruction =
      decoder.emit(handler, {decoder.result(results[0], result),
                             results.size() > 1 ? decoder.result(results[1], kPredicate) : decoder.temporary()});
  std::ranges::copy(sources, instruction.operands.begin() + 2);
  instruction.flow = Flow::Collective;
  instruction.members = members;
  return instruction;
}

/// Sets the results to `compute(lane, its members)`, which gives a value and a predicate.
template <typename Compute>
void exchange(Warp& warp, const Instruction& instruction, LaneMask mask, Compute compute) {
  PerLane<uint32_t> values{};
  PerLane<uint32_t> predicates{};
  const uint32_t* members = warp[instruction.members];
  for (const int lane : Lanes{mask}) {
    const std::pair<uint32_t, bool> outcome = compute(lane, members[lane] & mask);
    values[lane] = outcome.first;
    predicates[lane] = outcome.second;
  }
  blend(warp[instruction.operands[0]], values.data(), mask);
  blend(warp[instruction.operands[1]], predicates.data(), mask);
}

template <Shuffle kMode>
void shuffle_lanes(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const uint32_t* values = warp[instruction.operands[2]];
  const uint32_t* distances = warp[instruction.operands[3]];
  const uint32_t* bounds = warp[instruction.operands[4]];
  const uint32_t* members = warp[instruction.members];
  PerLane<uint32_t> results;
  PerLane<uint32_t> predicates;
  THOR_INDEPENDENT_ITERATIONS
  for (int lane = 0; lane < kLanes; ++lane) {
    const int distance = static_cast<int>(distances[lane] % kLanes);
    const int segment = static_cast<int>(bounds[lane] >> 8) & 31;
    const int limit = (lane & segment) | (static_cast<int>(bounds[lane] % kLanes) & ~segment);
    const int wanted = kMode == Shuffle::Up          ? lane - distance
                       : kMode == Shuffle::Down      ? lane + distance
                       : kMode == Shuffle::Butterfly ? lane ^ distance
                                                     : (lane & segment) | (distance & ~segment);
    const bool in_range = kMode == Shuffle::Up ? wanted >= limit : wanted <= limit;
    const int source = in_range ? wanted : lane;
    const uint32_t value = values[source];
    results[lane] = (members[lane] & mask) >> source & 1 ? value : kUndefined;
    predicates[lane] = in_range;
  }
  blend(warp[instruction.operands[0]], results.data(), mask);
  blend(warp[instruction.operands[1]], predicates.data(), mask);
}

void shuffle(Decoder& decoder) {
  constexpr Handler kHandlers[] = {shuffle_lanes<Shuffle::Up>, shuffle_lanes<Shuffle::Down>,
                                   shuffle_lanes<Shuffle::Butterfly>, shuffle_lanes<Shuffle::Index>};
  const Type type = decoder.take_type();
  decoder.require(type.bytes == 4);
  emit_collective(decoder, kHandlers[decoder.take_one({"up", "down", "bfly", "idx"})], type,
                  {decoder.source(1, type), decoder.source(2, kWord), decoder.source(3, kWord)});
}

void vote(Decoder& decoder) {
  const Handler handler = [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    const LaneMask ballot = true_lanes(warp[instruction.operands[2]]);
    exchange(warp, instruction, mask, [&](int /*lane*/, LaneMask members) {
      const LaneMask ayes = ballot & members;
      const uint32_t outcomes[] = {ayes == members, ayes != 0, ayes == 0 || ayes == members, ayes};
      return std::pair(outcomes[instruction.variant], false);
    });
  };
  const int mode = decoder.take_one({"all", "any", "uni", "ballot"});
  emit_collective(decoder, handler, decoder.take_type(), {decoder.source(1, kPredicate)}).variant = mode;
}

void match(Decoder& decoder) {
  const Handler handler = [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    const uint32_t* planes = warp[instruction.operands[2]];
    const auto value = [&](int lane) {
      return instruction.type.bytes == 8 ? get<uint64_t>(planes, lane) : planes[lane];
    };
    exchange(warp, instruction, mask, [&](int lane, LaneMask members) {
      LaneMask equal = 0;
      for (const int other : Lanes{members}) equal |= value(other) == value(lane) ? bit_of(other) : 0;
      return std::pair(instruction.variant == 0 || equal == members ? equal : 0, equal == members);
    });
  };
  const Type type = decoder.take_type();
  Instruction& instruction = emit_collective(decoder, handler, kWord, {decoder.source(1, type)});
  instruction.variant = decoder.take_one({"any", "all"});
  instruction.type = type;
}

void reduce(Decoder& decoder) {
  const Handler handler = [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    const uint32_t* values = warp[instruction.operands[2]];
    const uint32_t sign = instruction.type.kind == Kind::Signed ? 0x80000000 : 0;
    LaneMask reduced = 0;
    uint32_t total = 0;
    exchange(warp, instruction, mask, [&](int lane, LaneMask members) {
      if (std::exchange(reduced, members) == members) return std::pair(total, false);
      total = values[lane];
      for (const int other : Lanes{members & ~bit_of(lane)}) {
        const uint32_t value = values[other];
        const bool less = (value ^ sign) < (total ^ sign);
        const uint32_t outcomes[] = {total + value, less ? value : total, less ? total : value,
                                     total & value, total | value,        total ^ value};
        total = outcomes[instruction.variant];
      }
      return std::pair(total, false);
    });
  };
  decoder.require_target(80);
  const Type type = decoder.take_type();
  decoder.require(!type.is_float() && type.bytes == 4);
  Instruction& instruction = emit_collective(decoder, handler, type, {decoder.source(1, type)});
  instruction.variant = decoder.take_one({"add", "min", "max", "and", "or", "xor"});
  instruction.type = type;
}

void active_mask(Decoder& decoder) {
  const Handler handler = [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    for (const int lane : Lanes{mask}) warp[instruction.operands[0]][lane] = mask;
  };
  decoder.emit_uniform(handler, decoder.take_type(), 0);
}

constexpr Opcode kOpcodes[] = {
    {"shfl", shuffle}, {"vote", vote}, {"match", match}, {"redux", reduce}, {"activemask", active_mask},
};

}  // namespace

Opcodes collective_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
