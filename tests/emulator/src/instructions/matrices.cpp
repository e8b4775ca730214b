// The tensor cores' instructions, with the fragment layouts of the PTX manual. A lane's group is `lane / 4`, and its
// place in the group `lane % 4`.

#include <algorithm>
#include <cstring>

#include "fault.h"
#include "instructions/addressing.h"
#include "instructions/narrow_floats.h"
#include "machine/counters.h"
#include "machine/shared_memory.h"

namespace thor::emulator {
namespace {

// Where each fragment's registers start among an `mma`'s operands.
constexpr int kResult = 0;
constexpr int kLeft = 4;
constexpr int kRight = 8;
constexpr int kAddend = 10;

enum class Sums : uint8_t { Plain, PairedHalves, Saturating };

using Tile = std::array<std::array<uint16_t, 8>, 8>;

void require_whole_warp(LaneMask mask) {
  if (mask != kAllLanes) fail(Result::LaunchFailed, "divergent warp operation: lanes %#x are missing", ~mask);
}

void mark_as_whole_warp(Decoder& decoder, Instruction& instruction) {
  decoder.require(decoder.take("sync") && decoder.take("aligned"));
  instruction.flow = Flow::Collective;
  instruction.members = decoder.constant(kAllLanes);
}

/// The elements of one register, lane by lane for each position in the register.
template <typename Number>
using Unpacked = std::array<PerLane<Number>, 4>;

template <typename Number>
void unpack(const uint32_t* planes, Type type, Unpacked<Number>& elements) {
  const auto each = [&](auto value_of) {
    for (int position = 0; position * type.bytes < 4; ++position) {
      const int shift = 8 * type.bytes * position;
      for (int lane = 0; lane < kLanes; ++lane) elements[position][lane] = value_of(planes[lane] >> shift);
    }
  };
  if constexpr (std::is_same_v<Number, double>) {
    for (int lane = 0; lane < kLanes; ++lane) elements[0][lane] = get<double>(planes, lane);
  } else if constexpr (std::is_same_v<Number, float>) {
    for_narrow_float(type.kind,
                     [&](auto kind) { each([](uint32_t bits) { return widen<decltype(kind)::value>(bits); }); });
  } else {
    each([&](uint32_t bits) { return type.kind == Kind::Signed ? int{static_cast<int8_t>(bits)} : int(bits & 0xff); });
  }
}

template <typename Number>
using Row = std::array<Number, 8>;

/// In both operands a lane's place picks the depth. Its group picks the row of the left, and the column of the right.
template <typename Number>
void accumulate(Row<Number>* __restrict sums, const PerLane<Number>& left, const PerLane<Number>& right) {
  std::array<Row<Number>, 4> by_depth;
  for (int column = 0; column < 8; ++column) {
    for (int place = 0; place < 4; ++place) by_depth[place][column] = right[4 * column + place];
  }
  for (int row = 0; row < 8; ++row) {
    const Number* factors = &left[4 * row];
    for (int column = 0; column < 8; ++column) {
      sums[row][column] += factors[0] * by_depth[0][column] + factors[1] * by_depth[1][column] +
                           factors[2] * by_depth[2][column] + factors[3] * by_depth[3][column];
    }
  }
}

/// What one instruction adds fits in 32 bits, so a sum that wrapped can be put right.
uint32_t saturated(uint32_t sum, uint32_t addend) {
  const int64_t exact = int64_t{static_cast<int32_t>(addend)} + static_cast<int32_t>(sum - addend);
  return static_cast<uint32_t>(std::clamp<int64_t>(exact, INT32_MIN, INT32_MAX));
}

/// `count` is the number of the right fragment's registers, `variant` the number of 8-row halves, and `immediate` says
/// what the sums are.
template <typename Number>
void multiply_fragments(Warp& warp, const Instruction& instruction, LaneMask mask) {
  require_whole_warp(mask);
  if (warp.block().counters) ++warp.block().counters->matrix_instructions;
  const auto registers = [&](int index) { return warp[instruction.operands[index]]; };
  const int positions = std::max(4 / instruction.type.bytes, 1);
  const int halves = instruction.variant;
  const auto kind = static_cast<Sums>(instruction.immediate);
  const bool packed = kind == Sums::PairedHalves;

  // Sum `index` of a lane is in row `8 * (index / 2) + group` and column `2 * place + index % 2`.
  std::array<Row<Number>, 16> sums;
  const auto sum_at = [&](int index, int lane) -> Number& {
    return sums[index / 2 * 8 + lane / 4][lane % 4 * 2 + index % 2];
  };
  for (int index = 0; index < 2 * halves; ++index) {
    const uint32_t* addend = registers(kAddend + (packed ? index / 2 : index));
    for (int lane = 0; lane < kLanes; ++lane) {
      sum_at(index, lane) = packed ? static_cast<Number>(widen<Kind::F16>(addend[lane] >> (16 * (index % 2))))
                                   : get<Number>(addend, lane);
    }
  }
  Unpacked<Number> left;
  Unpacked<Number> right;
  for (int step = 0; step < instruction.count; ++step) {
    unpack(registers(kRight + step), instruction.other_type, right);
    for (int half = 0; half < halves; ++half) {
      unpack(registers(kLeft + step * halves + half), instruction.type, left);
      for (int position = 0; position < positions; ++position)
        accumulate(&sums[8 * half], left[position], right[position]);
    }
  }
  for (int index = 0; index < 2 * halves; index += packed ? 2 : 1) {
    uint32_t* result = registers(kResult + (packed ? index / 2 : index));
    if (packed) {
      for (int lane = 0; lane < kLanes; ++lane)
        result[lane] = narrow(sum_at(index, lane), Kind::F16) | narrow(sum_at(index + 1, lane), Kind::F16) << 16;
    } else if (kind == Sums::Saturating) {
      for (int lane = 0; lane < kLanes; ++lane)
        result[lane] = saturated(sum_at(index, lane), registers(kAddend + index)[lane]);
    } else {
      for (int lane = 0; lane < kLanes; ++lane) put(result, lane, sum_at(index, lane));
    }
  }
}

void multiply(Decoder& decoder) {
  const int shape = decoder.take_one({"m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  decoder.require(decoder.take("row") && decoder.take("col"));
  const Type sum = decoder.take_type();
  const Type left = decoder.take_type();
  const Type right = decoder.take_type();
  decoder.require(decoder.take_type().kind == sum.kind && left.bytes == right.bytes);
  const bool is_double = left.kind == Kind::F64;
  decoder.require(is_double == (sum.kind == Kind::F64) && left.is_float() == sum.is_float() &&
                  (shape > 0 || is_double));
  decoder.require_target(is_double && shape > 0 ? 90 : left.is_float() && left.bytes == 1 ? 89 : 80);

  const int halves = shape == 0 ? 1 : 2;
  const int depth = shape == 0 ? 4 : 2 << shape;
  const int steps = depth / (4 * std::max(4 / left.bytes, 1));
  const bool packed = sum.kind == Kind::F16;
  decoder.require(steps == 1 || steps == 2);
  decltype(Instruction::operands) slots{};
  const auto gather = [&](size_t operand, int first, int count) {
    const std::span<const ptx::Operand> parts = decoder.elements(operand);
    const Type held = is_double ? left : kWord;
    decoder.require(std::ssize(parts) == count);
    for (int index = 0; index < count; ++index)
      slots[first + index] = operand == 0 ? decoder.result(parts[index], held) : decoder.source(parts[index], held);
  };
  gather(0, kResult, packed ? halves : 2 * halves);
  gather(1, kLeft, steps * halves);
  gather(2, kRight, steps);
  gather(3, kAddend, packed ? halves : 2 * halves);

  Instruction& instruction = decoder.emit(is_double         ? multiply_fragments<double>
                                          : left.is_float() ? multiply_fragments<float>
                                                            : multiply_fragments<uint32_t>);
  instruction.operands = slots;
  instruction.type = left;
  instruction.other_type = right;
  instruction.count = steps;
  instruction.variant = halves;
  const bool saturates = sum.kind == Kind::Signed && decoder.take("satfinite");
  instruction.immediate = static_cast<int>(packed ? Sums::PairedHalves : saturates ? Sums::Saturating : Sums::Plain);
  mark_as_whole_warp(decoder, instruction);
}

Tile transposed(const Tile& tile) {
  Tile result;
  for (int row = 0; row < 8; ++row) {
    for (int column = 0; column < 8; ++column) result[column][row] = tile[row][column];
  }
  return result;
}

/// Lane `8 * m + r` gives the address of row `r` of matrix `m`. A tile's bytes, in order, are its fragment's plane.
template <Access kAccess>
void move_tiles(Warp& warp, const Instruction& instruction, LaneMask mask) {
  require_whole_warp(mask);
  const LaneMask givers = kAllLanes >> (kLanes - 8 * instruction.count);
  const Places places = locate(warp, instruction, givers, sizeof(Tile::value_type), kAccess);
  if (places.shared != givers) fail(Result::IllegalAddress, "a matrix's row is not in shared memory");
  SharedMemory& shared = *warp.block().shared;
  for (int matrix = 0; matrix < instruction.count; ++matrix) {
    uint32_t* fragment = warp[instruction.operands[matrix]];
    Tile tile;
    if (kAccess == Access::Write) {
      std::memcpy(&tile, fragment, sizeof tile);
      if (instruction.variant) tile = transposed(tile);
    }
    for (int row = 0; row < 8; ++row) {
      const int lane = 8 * matrix + row;
      auto* bytes = reinterpret_cast<std::byte*>(&tile[row]);
      if (kAccess == Access::Write) {
        shared.write(warp.thread(lane), places.addresses[lane], bytes, sizeof tile[row]);
      } else {
        std::memcpy(bytes, shared.read_as_warp(warp.thread(lane), places.addresses[lane], sizeof tile[row]),
                    sizeof tile[row]);
      }
    }
    if (kAccess == Access::Read) {
      if (instruction.variant) tile = transposed(tile);
      std::memcpy(fragment, &tile, sizeof tile);
    }
  }
}

void load_or_store_tiles(Decoder& decoder) {
  const bool is_load = decoder.name() == "ldmatrix";
  if (!is_load) decoder.require_target(90);
  decoder.require(decoder.take("m8n8") && decoder.take("b16"));
  const int count = 1 << decoder.take_one({"x1", "x2", "x4"});
  const std::span<const ptx::Operand> parts = decoder.elements(is_load ? 0 : 1);
  decoder.require(std::ssize(parts) == count);
  Instruction& instruction = decoder.emit_access(is_load ? move_tiles<Access::Read> : move_tiles<Access::Write>,
                                                 is_load ? 1 : 0, decoder.take_space(), sizeof(Tile::value_type));
  for (int index = 0; index < count; ++index)
    instruction.operands[index] = is_load ? decoder.result(parts[index], kWord) : decoder.source(parts[index], kWord);
  instruction.count = count;
  instruction.variant = decoder.take("trans");
  mark_as_whole_warp(decoder, instruction);
}

void transpose_fragment(Decoder& decoder) {
  decoder.require(decoder.take("m8n8") && decoder.take("trans") && decoder.take("b16"));
  const Handler handler = [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    require_whole_warp(mask);
    Tile tile;
    std::memcpy(&tile, warp[instruction.operands[1]], sizeof tile);
    tile = transposed(tile);
    std::memcpy(warp[instruction.operands[0]], &tile, sizeof tile);
  };
  mark_as_whole_warp(decoder, decoder.emit_uniform(handler, kWord, 1));
}

constexpr Opcode kOpcodes[] = {
    {"mma", multiply},
    {"ldmatrix", load_or_store_tiles},
    {"stmatrix", load_or_store_tiles},
    {"movmatrix", transpose_fragment},
};

}  // namespace

Opcodes matrix_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
