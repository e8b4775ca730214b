#include <algorithm>
#include <cmath>
#include <limits>

#include "instructions/narrow_floats.h"

namespace thor::emulator {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;
  uint32_t largest;  ///< The bits of the largest finite number. One more is infinity, or NaN where there is none.
  int padding = 0;
};

Format format_of(Kind kind) {
  switch (kind) {
    case Kind::F16: return {5, 10, 0x7bff};
    case Kind::BF16: return {8, 7, 0x7f7f};
    case Kind::E4M3: return {4, 3, 0x7e};
    case Kind::E5M2: return {5, 2, 0x7b};
    default: return {8, 10, 0x3fbff, 13};
  }
}

void narrow_lanes(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const Type type = instruction.type;
  const Narrowing narrowing{static_cast<Rounding>(instruction.variant), (instruction.immediate & 1) != 0,
                            (instruction.immediate & 2) != 0};
  for (const int lane : Lanes{mask}) {
    const auto element = [&](int operand) {
      return narrow(get<double>(warp[instruction.operands[operand]], lane), type.kind, narrowing);
    };
    warp[instruction.operands[0]][lane] = element(1) | (type.paired ? element(2) << (4 * type.bytes) : 0);
  }
}

template <typename Make>
Handler for_any_integer(Type type, Make make) {
  if (type.bytes > 1) return for_integer(type, make);
  return type.kind == Kind::Signed ? make(int8_t{}) : make(uint8_t{});
}

/// Reads the low bits as `type`, and extends them to fill a register.
Handler extension(Type type, bool wide) {
  return for_any_integer(type, [=]<typename T>(T) {
    return wide ? lanewise([](T a) -> int64_t { return a; }) : lanewise([](T a) -> int32_t { return a; });
  });
}

uint64_t largest_of(Type type) { return ~uint64_t{0} >> (64 - 8 * type.bytes + (type.kind == Kind::Signed)); }

void integer_to_integer(Decoder& decoder, Type to, Type from) {
  const bool wide = decoder.is_wide(decoder.operand(0));
  const bool saturates = decoder.take("sat");
  Slot value = decoder.source(1, saturates || from.bytes < to.bytes ? from : to);
  const bool changes_sign = from.kind == Kind::Signed && to.kind != Kind::Signed && to.bytes > from.bytes;
  if (saturates || changes_sign) {
    const Slot extended = decoder.temporary();
    decoder.emit(extension(from, saturates || to.bytes == 8), {extended, value});
    value = extended;
  }
  if (saturates) {
    const Handler clamp = lanewise([](uint64_t a, uint32_t is_signed, int64_t least, uint64_t most) -> uint64_t {
      return is_signed && static_cast<int64_t>(a) < 0 ? std::max<int64_t>(a, least) : std::min(a, most);
    });
    decoder.emit(clamp,
                 {value, value, decoder.constant(from.kind == Kind::Signed),
                  decoder.constant(to.kind == Kind::Signed ? ~largest_of(to) : 0), decoder.constant(largest_of(to))});
    if (to.bytes < 8) decoder.emit(shifted_word(), {value, value, decoder.constant(0)});
  }
  const bool truncates = saturates || changes_sign || to.bytes <= from.bytes;
  decoder.emit(extension(truncates ? to : from, wide), {decoder.result(0, to), value});
}

Slot emit_whole(Decoder& decoder, Slot value, Type type, int mode) {
  const Handler handler = for_float(type, [=]<typename T>(T) {
    if (mode == 0) return lanewise([](T a) { return canonical(std::nearbyint(a)); });
    if (mode == 1) return lanewise([](T a) { return canonical(std::trunc(a)); });
    if (mode == 2) return lanewise([](T a) { return canonical(std::floor(a)); });
    return lanewise([](T a) { return canonical(std::ceil(a)); });
  });
  const Slot whole = decoder.temporary();
  decoder.emit(handler, {whole, value});
  return whole;
}

void float_to_integer(Decoder& decoder, Type to, Type from) {
  const bool flushes = decoder.take("ftz");
  decoder.take("sat");  // It always saturates.
  const Slot source = decoder.source(1, from);
  const Slot value = emit_widened(decoder, flushes ? emit_flushed(decoder, source, from) : source, from, 0);
  const Slot whole = emit_whole(decoder, value, kDouble, decoder.take_one({"rni", "rzi", "rmi", "rpi"}));
  const uint64_t for_nan = from.kind == Kind::F64 || to.bytes == 8 ? uint64_t{1} << (8 * to.bytes - 1) : 0;
  const Handler handler = for_any_integer(to, []<typename T>(T) {
    return lanewise([](double a, T nan) -> T {
      using Limits = std::numeric_limits<T>;
      if (a != a) return nan;
      if (a <= static_cast<double>(Limits::min())) return Limits::min();
      return a >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<T>(a);
    });
  });
  const Slot destination = decoder.result(0, to);
  decoder.emit(handler, {destination, whole, decoder.constant(for_nan)});
  if (to.bytes < 8 && decoder.is_wide(decoder.operand(0)))
    decoder.emit(extension(to, true), {destination, destination});
}

/// Exact, or else rounded to odd, so that rounding it again gives what one rounding would.
template <typename T>
double sticky_double(T value) {
  if constexpr (sizeof(T) == 8) {
    const T top = value >> 53;
    if (top != 0 && !(std::is_signed_v<T> && top == static_cast<T>(-1)) && (value & 0xfff) != 0)
      value = (value & ~T{0xfff}) | 0x800;
  }
  return static_cast<double>(value);
}

void integer_to_float(Decoder& decoder, Type to, Type from) {
  const Rounding rounding = decoder.take_rounding().value_or(Rounding::Nearest);
  const Handler handler = for_any_integer(from, [=]<typename T>(T) {
    if (to.kind == Kind::F32) return lanewise([](T a) { return static_cast<float>(a); });
    // Zero is spelled out because some hosts' conversions give it a sign when they round down.
    if (to.kind == Kind::F64) return lanewise([](T a) { return a == 0 ? 0.0 : static_cast<double>(a); });
    return lanewise([](T a) { return sticky_double(a); });
  });
  if (!to.is_narrow_float())
    return apply_rounding(decoder.emit(handler, {decoder.result(0, to), decoder.source(1, from)}), rounding);
  const Slot value = decoder.temporary();
  decoder.emit(handler, {value, decoder.source(1, from)});
  emit_narrowed(decoder, decoder.result(0, to), value, value, to, {rounding});
}

/// The commonest narrowings, in forms that vectorise.
[[gnu::always_inline]] inline uint32_t nearest_half(float value, bool is_bfloat) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  const uint32_t bfloat = (magnitude + 0x7fff + (magnitude >> 16 & 1)) >> 16;
  const uint32_t normal = std::min((magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13, 0x7c00U);
  // The floats just above a half are spaced as the subnormal float16s are.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::abs(value) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  const uint32_t rounded = is_bfloat ? bfloat : magnitude < 113U << 23 ? subnormal : normal;
  return magnitude > 0x7f800000 ? 0x7fff : rounded | (bits >> 16 & 0x8000);
}

void single_to_halves(Decoder& decoder, Type to, Type from) {
  const Handler handler = lanewise([](float low, float high, uint32_t is_bfloat) {
    return nearest_half(low, is_bfloat) | nearest_half(high, is_bfloat) << 16;
  });
  decoder.emit(handler,
               {decoder.result(0, to), decoder.source(to.paired ? 2 : 1, from),
                to.paired ? decoder.source(1, from) : decoder.constant(0), decoder.constant(to.kind == Kind::BF16)});
}

void float_to_float(Decoder& decoder, Type to, Type from) {
  const bool flushes = decoder.take("ftz");
  const bool saturates = decoder.take("sat");
  const int whole = decoder.take_any({"rni", "rzi", "rmi", "rpi"});
  const Rounding rounding =
      decoder.take("rna") ? Rounding::NearestAway : decoder.take_rounding().value_or(Rounding::Nearest);
  const Narrowing narrowing{rounding, decoder.take("satfinite"), decoder.take("relu")};
  const bool is_plain = !flushes && !saturates && whole < 0 && narrowing == Narrowing{};
  if (is_plain && from.kind == Kind::F32 && to.element_bytes() == 2) return single_to_halves(decoder, to, from);
  const auto input = [&](size_t index, int element) {
    Slot value = decoder.source(index, from);
    if (flushes && from.kind == Kind::F32) value = emit_flushed(decoder, value, from);
    value = emit_widened(decoder, value, from, element);
    if (whole >= 0) value = emit_whole(decoder, value, kDouble, whole);
    if (!saturates) return value;
    const Slot clamped = decoder.temporary();
    emit_saturated(decoder, clamped, value, kDouble);
    return clamped;
  };
  const Slot destination = decoder.result(0, to);
  if (to.is_narrow_float()) {
    decoder.require(to.element_bytes() > 1 || narrowing.finite);
    // Of two separate sources, the first goes to the high half.
    const Slot low = input(to.paired && !from.paired ? 2 : 1, 0);
    return emit_narrowed(decoder, destination, low, to.paired ? input(1, from.paired) : low, to, narrowing);
  }
  const Handler handler =
      to.kind == Kind::F64 ? copy_of(to) : lanewise([](double a) { return canonical(static_cast<float>(a)); });
  apply_rounding(decoder.emit(handler, {destination, input(1, 0)}), rounding);
  if (flushes && to.kind == Kind::F32) decoder.emit(copy_of(to), {destination, emit_flushed(decoder, destination, to)});
}

void convert(Decoder& decoder) {
  const Type to = decoder.take_type();
  const Type from = decoder.take_type();
  const auto is_byte_float = [](Type type) { return type.is_float() && type.element_bytes() == 1; };
  if (is_byte_float(to) || is_byte_float(from)) decoder.require_target(89);
  if ((to.kind == Kind::BF16 && from.kind != Kind::F32) || (from.kind == Kind::BF16 && to.kind != Kind::F32))
    decoder.require_target(90);
  if (from.is_float()) return to.is_float() ? float_to_float(decoder, to, from) : float_to_integer(decoder, to, from);
  return to.is_float() ? integer_to_float(decoder, to, from) : integer_to_integer(decoder, to, from);
}

constexpr Opcode kOpcodes[] = {{"cvt", convert}};

}  // namespace

uint32_t narrow(double value, Kind kind, Narrowing narrowing) {
  const Format format = format_of(kind);
  const uint32_t sign_bit = uint32_t{1} << (format.exponent_bits + format.fraction_bits);
  if (value != value) return (sign_bit - 1) << format.padding;
  const bool negative = std::signbit(value);
  if (negative && narrowing.positive) return 0;

  const auto bits = std::bit_cast<uint64_t>(std::abs(value));
  const int least_exponent = 2 - (1 << (format.exponent_bits - 1));
  const int exponent = static_cast<int>(bits >> 52) - 1023;
  const uint64_t significand = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{bits >> 52 != 0} << 52;
  const int dropped = std::min(52 - format.fraction_bits + std::max(least_exponent - exponent, 0), 62);
  const uint64_t rest = significand & ((uint64_t{1} << dropped) - 1);
  const uint64_t half = uint64_t{1} << (dropped - 1);
  // The leading one adds itself to the exponent field, and so does a carry.
  uint64_t magnitude = (static_cast<uint64_t>(std::max(exponent - least_exponent, 0)) << format.fraction_bits) +
                       (significand >> dropped);
  const bool nearest = narrowing.rounding == Rounding::Nearest || narrowing.rounding == Rounding::NearestAway;
  const bool outward = narrowing.rounding == (negative ? Rounding::Down : Rounding::Up);
  const bool tie_goes_out = narrowing.rounding == Rounding::NearestAway || (magnitude & 1);
  magnitude += nearest ? rest + tie_goes_out > half : outward && rest != 0;
  if (magnitude > format.largest)
    magnitude = format.largest + (!narrowing.finite && (nearest || outward || std::isinf(value)));
  return (magnitude | (negative ? sign_bit : 0)) << format.padding;
}

Slot emit_widened(Decoder& decoder, Slot value, Type type, int element) {
  if (type.kind == Kind::F64) return value;
  const Slot wide = decoder.temporary();
  const Handler handler =
      type.kind == Kind::F32
          ? lanewise([](float a) -> double { return a; })
          : for_narrow_float(type.kind, [](auto kind) {
              return lanewise([](uint32_t a, uint32_t by) -> double { return widen<decltype(kind)::value>(a >> by); });
            });
  decoder.emit(handler, {wide, value, decoder.constant(8 * type.element_bytes() * element)});
  return wide;
}

void emit_narrowed(Decoder& decoder, Slot destination, Slot low, Slot high, Type type, Narrowing narrowing) {
  Instruction& instruction = decoder.emit(narrow_lanes, {destination, low, high});
  instruction.type = type;
  instruction.variant = static_cast<uint8_t>(narrowing.rounding);
  instruction.immediate = narrowing.finite + 2 * narrowing.positive;
}

Opcodes conversion_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
