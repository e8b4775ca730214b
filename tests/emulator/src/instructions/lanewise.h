#pragma once

#include <utility>

#include "instructions/decoder.h"
#include "machine/warp.h"

#ifdef __clang__
#define THOR_INDEPENDENT_ITERATIONS
#else
#define THOR_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace thor::emulator {

/// Computes every lane, active or not, so that the compiler can vectorise the loop.
template <typename Function, typename Value, typename... Arguments, size_t... Index>
[[gnu::always_inline]] inline void apply_to_lanes(Warp& warp, const Instruction& instruction, LaneMask mask,
                                                  Value (Function::* /*signature*/)(Arguments...) const,
                                                  std::index_sequence<Index...> /*indices*/) {
  const uint32_t* const sources[] = {warp[instruction.operands[Index + 1]]...};
  alignas(64) uint32_t scratch[kPlanesOfWideSlot * kLanes];
  uint32_t* destination = warp[instruction.operands[0]];
  uint32_t* values = mask == kAllLanes ? destination : scratch;
  // A result may be its own source, but never another lane's.
  THOR_INDEPENDENT_ITERATIONS
  for (int lane = 0; lane < kLanes; ++lane) put(values, lane, Function{}(get<Arguments>(sources[Index], lane)...));
  if (mask != kAllLanes) (sizeof(Value) == 8 ? blend_wide : blend)(destination, scratch, mask);
}

template <typename Function, typename Value, typename... Arguments>
constexpr auto argument_indices(Value (Function::* /*signature*/)(Arguments...) const) {
  return std::index_sequence_for<Arguments...>{};
}

/// The handler that applies a lambda to each lane. The lambda's types say how its operands are read and written.
template <typename Function>
Handler lanewise(Function /*function*/) {
  return [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    apply_to_lanes(warp, instruction, mask, &Function::operator(), argument_indices(&Function::operator()));
  };
}

// Each of these calls `make` with a zero of the C++ type for `type`, and gives null for a type that it does not cover.

/// For operations that ignore the sign, and whose low bits do not depend on higher ones.
template <typename Make>
Handler for_width(Type type, Make make) {
  return type.bytes == 8 ? make(uint64_t{}) : make(uint32_t{});
}

template <typename Make>
Handler for_integer(Type type, Make make) {
  if (type.is_float() || type.bytes < 2) return nullptr;
  if (type.kind == Kind::Signed)
    return type.bytes == 8 ? make(int64_t{}) : type.bytes == 4 ? make(int32_t{}) : make(int16_t{});
  return type.bytes == 8 ? make(uint64_t{}) : type.bytes == 4 ? make(uint32_t{}) : make(uint16_t{});
}

template <typename Make>
Handler for_float(Type type, Make make) {
  return type.kind == Kind::F32 ? make(float{}) : type.kind == Kind::F64 ? make(double{}) : nullptr;
}

// Steps that several kinds of instruction share.

Handler copy_of(Type type);
/// The low word of 64 bits that are shifted right by a second operand.
Handler shifted_word();
/// 64 bits from a low and a high word.
Handler joined_words();
Handler exclusive_or();
/// `and`, `or` or `xor` of words, for 0, 1 or 2.
Handler word_logic(int which);
/// Gives the slot of a float32 or float64 with subnormals made zero.
Slot emit_flushed(Decoder& decoder, Slot value, Type type);
/// Clamps a float32 or float64 to [0, 1].
void emit_saturated(Decoder& decoder, Slot destination, Slot value, Type type);
/// Makes the last instruction run with another rounding mode.
void apply_rounding(Instruction& instruction, Rounding rounding);
/// Gives the slot of a float64 that equals one element of a float of any type.
Slot emit_widened(Decoder& decoder, Slot value, Type type, int element);

struct Narrowing {
  Rounding rounding = Rounding::Nearest;
  bool finite = false;    ///< `.satfinite`
  bool positive = false;  ///< `.relu`

  bool operator==(const Narrowing&) const = default;
};
/// Rounds one float64, or two for a paired type, to a narrow float.
void emit_narrowed(Decoder& decoder, Slot destination, Slot low, Slot high, Type type, Narrowing narrowing);

}  // namespace thor::emulator
