#include <algorithm>
#include <bit>

#include "instructions/lanewise.h"

namespace thor::emulator {
namespace {

template <typename T>
constexpr uint32_t kBits = 8 * sizeof(T);

template <typename T>
T low_ones(uint32_t count) {
  return count >= kBits<T> ? ~T{0} : (T{1} << count) - 1;
}

Handler logic_of(Type type, int which) {
  return for_width(type, [=]<typename T>(T) {
    if (which == 0) return lanewise([](T a, T b) -> T { return a & b; });
    if (which == 1) return lanewise([](T a, T b) -> T { return a | b; });
    return lanewise([](T a, T b) -> T { return a ^ b; });
  });
}

template <int kWhich>
void logic(Decoder& decoder) {
  const Type type = decoder.take_type();
  decoder.emit_uniform(logic_of(type, kWhich), type, 2);
}

void invert(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Slot ones = decoder.constant(type.kind == Kind::Predicate ? 1 : ~uint64_t{0});
  decoder.emit(logic_of(type, 2), {decoder.result(0, type), decoder.source(1, type), ones});
}

void lookup_logic(Decoder& decoder) {
  const Handler handler = lanewise([](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row)
      result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
  decoder.emit_uniform(handler, decoder.take_type(), 4);
}

/// Amounts beyond the width are clamped.
void shift(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler left = for_width(type, []<typename T>(T) {
    return lanewise([](T a, uint32_t amount) -> T { return (a << (amount % kBits<T>)) & -T{amount < kBits<T>}; });
  });
  const Handler right = for_integer(type, []<typename T>(T) {
    return lanewise([](T a, uint32_t amount) -> T {
      const T shifted = a >> std::min(amount, kBits<T> - 1);
      return std::is_signed_v<T> || amount < kBits<T> ? shifted : 0;
    });
  });
  decoder.require(right != nullptr);
  decoder.emit(decoder.name() == "shl" ? left : right,
               {decoder.result(0, type), decoder.source(1, type), decoder.source(2, kWord)});
}

void funnel_shift(Decoder& decoder) {
  const bool left = decoder.take_one({"r", "l"});
  const bool clamps = decoder.take_one({"wrap", "clamp"});
  const Handler handler = lanewise([](uint32_t low, uint32_t high, uint32_t amount, uint32_t is_left, uint32_t clamp) {
    const uint32_t distance = clamp ? std::min(amount, 32U) : amount % 32;
    return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (is_left ? 32 - distance : distance));
  });
  Instruction& instruction = decoder.emit_uniform(handler, decoder.take_type(), 3);
  instruction.operands[4] = decoder.constant(left);
  instruction.operands[5] = decoder.constant(clamps);
}

void count_bits(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_width(type, [&]<typename T>(T) {
    return decoder.name() == "popc" ? lanewise([](T a) { return std::popcount(a); })
                                    : lanewise([](T a) { return std::countl_zero(a); });
  });
  decoder.emit(handler, {decoder.result(0, kWord), decoder.source(1, type)});
}

void find_bit(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_width(type, []<typename T>(T) {
    return lanewise([](T a, uint32_t is_signed, uint32_t from_top) -> uint32_t {
      const T bits = is_signed && a >> (kBits<T> - 1) ? ~a : a;
      if (bits == 0) return ~0U;
      return from_top ? std::countl_zero(bits) : kBits<T> - 1 - std::countl_zero(bits);
    });
  });
  decoder.emit(handler, {decoder.result(0, kWord), decoder.source(1, type), decoder.constant(type.kind == Kind::Signed),
                         decoder.constant(decoder.take("shiftamt"))});
}

void reverse_bits(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_width(type, []<typename T>(T) {
    return lanewise([](T a) {
      T result = 0;
      for (uint32_t bit = 0; bit < kBits<T>; ++bit) result = result << 1 | (a >> bit & 1);
      return result;
    });
  });
  decoder.emit_uniform(handler, type, 1);
}

void extract_field(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_width(type, []<typename T>(T) {
    return lanewise([](T a, uint8_t start, uint8_t length, uint32_t is_signed) -> T {
      if (length == 0) return 0;
      const T present = start < kBits<T> ? low_ones<T>(std::min<uint32_t>(length, kBits<T> - start)) : 0;
      const bool negative = is_signed && (a >> std::min<uint32_t>(start + length - 1, kBits<T> - 1) & 1);
      return (a >> (start % kBits<T>)&present) | (negative ? ~present : 0);
    });
  });
  decoder.emit(handler, {decoder.result(0, type), decoder.source(1, type), decoder.source(2, kWord),
                         decoder.source(3, kWord), decoder.constant(type.kind == Kind::Signed)});
}

void insert_field(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_width(type, []<typename T>(T) {
    return lanewise([](T field, T base, uint8_t start, uint8_t length) -> T {
      if (start >= kBits<T>) return base;
      const T place = low_ones<T>(length) << start;
      return (base & ~place) | (field << start & place);
    });
  });
  decoder.emit(handler, {decoder.result(0, type), decoder.source(1, type), decoder.source(2, type),
                         decoder.source(3, kWord), decoder.source(4, kWord)});
}

void bit_mask(Decoder& decoder) {
  const Handler wrapped =
      lanewise([](uint32_t start, uint32_t length) { return low_ones<uint32_t>(length % 32) << start % 32; });
  const Handler clamped =
      lanewise([](uint32_t start, uint32_t length) { return start < 32 ? low_ones<uint32_t>(length) << start : 0; });
  decoder.emit_uniform(decoder.take_one({"wrap", "clamp"}) ? clamped : wrapped, decoder.take_type(), 2);
}

void permute_bytes(Decoder& decoder) {
  const Handler handler = lanewise([](uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t result = 0;
    for (int position = 0; position < 4; ++position) {
      const uint32_t selector = selectors >> (4 * position);
      const uint32_t byte = (selector & 4 ? high : low) >> (8 * (selector & 3)) & 0xff;
      result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << (8 * position);
    }
    return result;
  });
  decoder.emit_uniform(handler, decoder.take_type(), 3);
}

constexpr Opcode kOpcodes[] = {
    {"and", logic<0>},      {"or", logic<1>},      {"xor", logic<2>},   {"not", invert},
    {"lop3", lookup_logic}, {"shl", shift},        {"shr", shift},      {"shf", funnel_shift},
    {"popc", count_bits},   {"clz", count_bits},   {"bfind", find_bit}, {"brev", reverse_bits},
    {"bfe", extract_field}, {"bfi", insert_field}, {"bmsk", bit_mask},  {"prmt", permute_bytes},
};

}  // namespace

Handler word_logic(int which) { return logic_of(kWord, which); }
Handler exclusive_or() { return word_logic(2); }
Opcodes bit_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
