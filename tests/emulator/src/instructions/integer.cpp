#include <algorithm>
#include <limits>

#include "instructions/lanewise.h"

namespace thor::emulator {
namespace {

using Int128 = __int128;
using Uint128 = unsigned __int128;

enum class Half : int { Low, High, Wide };

template <typename T>
auto full_product(T a, T b) {
  using Signed = std::conditional_t<sizeof(T) == 8, Int128, int64_t>;
  using Unsigned = std::conditional_t<sizeof(T) == 8, Uint128, uint64_t>;
  return static_cast<std::conditional_t<std::is_signed_v<T>, Signed, Unsigned>>(a) * b;
}

Handler addition(Type type) {
  return for_width(type, []<typename T>(T) { return lanewise([](T a, T b) -> T { return a + b; }); });
}

Handler multiplication(Type type, Half half) {
  if (half == Half::Low)
    return for_width(type, []<typename T>(T) { return lanewise([](T a, T b) -> T { return a * b; }); });
  return for_integer(type, [=]<typename T>(T) -> Handler {
    if (half == Half::High) return lanewise([](T a, T b) -> T { return full_product(a, b) >> (8 * sizeof(T)); });
    if constexpr (sizeof(T) == 8) {
      return nullptr;
    } else {
      using Wide = std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>;
      return lanewise([](T a, T b) -> Wide { return full_product(a, b); });
    }
  });
}

/// `a + b` or `a - b` as a link of a carry chain.
void emit_chained(Decoder& decoder, Type type, Slot a, Slot b, bool subtract, bool carries_in, bool carries_out) {
  decoder.require(type.bytes >= 4);
  const Slot in = carries_in ? decoder.carry() : decoder.constant(0);
  const Slot value = decoder.temporary();
  const Handler sum = for_width(type, [=]<typename T>(T) {
    return subtract ? lanewise([](T x, T y, uint32_t carry) -> T { return x - y - carry; })
                    : lanewise([](T x, T y, uint32_t carry) -> T { return x + y + carry; });
  });
  const Handler overflow = for_width(type, [=]<typename T>(T) {
    return subtract ? lanewise([](T x, T y, uint32_t carry) -> uint32_t { return carry ? x <= y : x < y; })
                    : lanewise([](T x, T y, uint32_t carry) -> uint32_t { return carry ? x >= T(~y) : x > T(~y); });
  });
  decoder.emit(sum, {value, a, b, in});
  if (carries_out) decoder.emit(overflow, {decoder.carry(), a, b, in});
  decoder.emit(copy_of(type), {decoder.result(0, type), value});
}

void add_or_subtract(Decoder& decoder) {
  const Type type = decoder.take_type();
  const bool subtract = decoder.name().starts_with("sub");
  const bool carries_in = decoder.name().ends_with('c');
  const bool carries_out = decoder.take("cc");
  if (carries_in || carries_out)
    return emit_chained(decoder, type, decoder.source(1, type), decoder.source(2, type), subtract, carries_in,
                        carries_out);
  const Handler subtraction =
      for_width(type, []<typename T>(T) { return lanewise([](T a, T b) -> T { return a - b; }); });
  decoder.emit_uniform(subtract ? subtraction : addition(type), type, 2);
}

void multiply(Decoder& decoder) {
  const auto half = static_cast<Half>(decoder.take_one({"lo", "hi", "wide"}));
  const Type type = decoder.take_type();
  const Type product_type{type.kind, static_cast<uint8_t>(half == Half::Wide ? 2 * type.bytes : type.bytes)};
  const Handler handler = multiplication(type, half);
  decoder.require(handler != nullptr);
  const Slot a = decoder.source(1, type);
  const Slot b = decoder.source(2, type);
  const Slot product = decoder.name() == "mul" ? decoder.result(0, product_type) : decoder.temporary();
  decoder.emit(handler, {product, a, b});
  if (decoder.name() == "mul") return;

  const Slot addend = decoder.source(3, product_type);
  const bool carries_in = decoder.name() == "madc";
  const bool carries_out = decoder.take("cc");
  if (carries_in || carries_out) return emit_chained(decoder, type, product, addend, false, carries_in, carries_out);
  decoder.emit(addition(product_type), {decoder.result(0, product_type), product, addend});
}

void multiply_24_bits(Decoder& decoder) {
  decoder.require(decoder.take("lo"));
  const Type type = decoder.take_type();
  const Handler with_sign =
      lanewise([](int32_t a, int32_t b) -> uint32_t { return int64_t{a << 8 >> 8} * (b << 8 >> 8); });
  const Handler without = lanewise([](uint32_t a, uint32_t b) { return (a & 0xffffff) * (b & 0xffffff); });
  decoder.emit_uniform(type.kind == Kind::Signed ? with_sign : without, type, 2);
}

/// Division by zero is unspecified. It gives all ones here, as it mostly does on a GPU.
template <typename T>
T divided(T a, T b, bool remainder) {
  if (b == 0) return static_cast<T>(-1);
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return remainder ? 0 : -static_cast<std::make_unsigned_t<T>>(a);
  return remainder ? a % b : a / b;
}

void binary(Decoder& decoder) {
  const Type type = decoder.take_type();
  const std::string_view name = decoder.name();
  const Handler handler = for_integer(type, [&]<typename T>(T) {
    if (name == "div") return lanewise([](T a, T b) { return divided(a, b, false); });
    if (name == "rem") return lanewise([](T a, T b) { return divided(a, b, true); });
    if (name == "min") return lanewise([](T a, T b) -> T { return a < b ? a : b; });
    return lanewise([](T a, T b) -> T { return a > b ? a : b; });
  });
  decoder.emit_uniform(handler, type, 2);
}

void negate(Decoder& decoder) {
  const Type type = decoder.take_type();
  decoder.emit_uniform(for_width(type, []<typename T>(T) { return lanewise([](T a) -> T { return -a; }); }), type, 1);
}

void absolute(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_integer(type, []<typename T>(T) -> Handler {
    if constexpr (std::is_signed_v<T>) {
      return lanewise([](T a) -> T { return a < 0 ? -static_cast<std::make_unsigned_t<T>>(a) : a; });
    }
    return nullptr;
  });
  decoder.emit_uniform(handler, type, 1);
}

/// `dp4a` adds four products of bytes, and `dp2a` two products of a 16-bit half and a byte.
void dot_product(Decoder& decoder) {
  const int terms = decoder.name() == "dp4a" ? 4 : 2;
  const int first_byte = terms == 4 ? 0 : 2 * decoder.take_one({"lo", "hi"});
  const Handler handler = [](Warp& warp, const Instruction& instruction, LaneMask mask) {
    const auto field = [&](int operand, int lane, int index, int bits, Type type) -> int64_t {
      const uint32_t top = warp[instruction.operands[operand]][lane] << (32 - bits * (index + 1));
      return type.kind == Kind::Signed ? int64_t{static_cast<int32_t>(top) >> (32 - bits)} : top >> (32 - bits);
    };
    for (const int lane : Lanes{mask}) {
      uint32_t sum = warp[instruction.operands[3]][lane];
      for (int term = 0; term < instruction.count; ++term) {
        sum += field(1, lane, term, 32 / instruction.count, instruction.type) *
               field(2, lane, instruction.variant + term, 8, instruction.other_type);
      }
      warp[instruction.operands[0]][lane] = sum;
    }
  };
  Instruction& instruction = decoder.emit_uniform(handler, kWord, 3);
  instruction.type = decoder.take_type();
  instruction.other_type = decoder.take_type();
  instruction.count = terms;
  instruction.variant = first_byte;
}

constexpr Opcode kOpcodes[] = {
    {"add", add_or_subtract}, {"addc", add_or_subtract}, {"sub", add_or_subtract}, {"subc", add_or_subtract},
    {"mul", multiply},        {"mad", multiply},         {"madc", multiply},       {"mul24", multiply_24_bits},
    {"div", binary},          {"rem", binary},           {"min", binary},          {"max", binary},
    {"neg", negate},          {"abs", absolute},         {"dp4a", dot_product},    {"dp2a", dot_product},
};

}  // namespace

Opcodes integer_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
