// Approximate instructions give the correctly rounded result, or nearly: their real bits are not documented.

#include <cfenv>
#include <cmath>
#include <limits>

#include "instructions/narrow_floats.h"

namespace thor::emulator {
namespace {

/// Halves are computed in float64 and rounded.
void emit_half_arithmetic(Decoder& decoder, Type type, size_t sources, Handler handler) {
  decoder.take("rn");
  if (type.kind == Kind::BF16) decoder.take("ftz");  // `ex2` has no other form, and its small results matter little.
  const bool saturates = decoder.take("sat");
  std::array<Slot, 2> results{};
  for (int element = 0; element <= type.paired; ++element) {
    std::array<Slot, 3> inputs{};
    for (size_t index = 0; index < sources; ++index)
      inputs[index] = emit_widened(decoder, decoder.source(index + 1, type), type, element);
    results[element] = decoder.temporary();
    decoder.emit(handler, {results[element], inputs[0], inputs[1], inputs[2]});
    if (saturates) emit_saturated(decoder, results[element], results[element], kDouble);
  }
  emit_narrowed(decoder, decoder.result(0, type), results[0], results[1], type, {.positive = decoder.take("relu")});
}

void emit_paired_singles(Decoder& decoder, size_t sources, Handler handler) {
  const Rounding rounding = decoder.take_rounding().value_or(Rounding::Nearest);
  const std::array results = {decoder.temporary(), decoder.temporary()};
  for (size_t element = 0; element < results.size(); ++element) {
    std::array<Slot, 3> inputs{};
    for (size_t index = 0; index < sources; ++index) {
      inputs[index] = decoder.temporary();
      decoder.emit(shifted_word(), {inputs[index], decoder.source(index + 1, kDouble), decoder.constant(32 * element)});
    }
    apply_rounding(decoder.emit(handler, {results[element], inputs[0], inputs[1], inputs[2]}), rounding);
  }
  decoder.emit(joined_words(), {decoder.result(0, kDouble), results[0], results[1]});
}

void emit_arithmetic(Decoder& decoder, size_t sources, Handler for_single, Handler for_double) {
  if (decoder.take("f32x2")) return emit_paired_singles(decoder, sources, for_single);
  const Type type = decoder.take_type();
  if (type.is_narrow_float()) return emit_half_arithmetic(decoder, type, sources, for_double);
  const bool flushes = decoder.take("ftz");
  std::array<Slot, 3> inputs{};
  for (size_t index = 0; index < sources; ++index) {
    inputs[index] = decoder.source(index + 1, type);
    if (flushes) inputs[index] = emit_flushed(decoder, inputs[index], type);
  }
  const Slot result = decoder.result(0, type);
  apply_rounding(decoder.emit(type.bytes == 4 ? for_single : for_double, {result, inputs[0], inputs[1], inputs[2]}),
                 decoder.take_rounding().value_or(Rounding::Nearest));
  if (flushes) decoder.emit(copy_of(type), {result, emit_flushed(decoder, result, type)});
  if (decoder.take("sat")) emit_saturated(decoder, result, result, type);
}

template <auto kFunction>
void unary(Decoder& decoder) {
  const auto make = []<typename T>(T) { return lanewise([](T a) -> T { return canonical(T(kFunction(a))); }); };
  decoder.take("approx");
  emit_arithmetic(decoder, 1, make(float{}), make(double{}));
}

template <auto kFunction>
void binary(Decoder& decoder) {
  const auto make = []<typename T>(T) { return lanewise([](T a, T b) -> T { return canonical(kFunction(a, b)); }); };
  emit_arithmetic(decoder, 2, make(float{}), make(double{}));
}

void fused_multiply_add(Decoder& decoder) {
  const auto make = []<typename T>(T) { return lanewise([](T a, T b, T c) { return canonical(std::fma(a, b, c)); }); };
  emit_arithmetic(decoder, 3, make(float{}), make(double{}));
}

void divide(Decoder& decoder) {
  // `div.approx` multiplies by a reciprocal, which is zero for the largest divisors.
  constexpr auto kApproximate = [](auto a, auto b) { return std::abs(b) > 0x1p126F ? a * (0 / b) : a / b; };
  if (decoder.take("approx")) return binary<kApproximate>(decoder);
  decoder.take("full");
  binary<[](auto a, auto b) { return a / b; }>(decoder);
}

/// Negative zero is less than zero. A NaN loses to a number, unless `kKeepsNan`.
template <bool kLargest, bool kKeepsNan>
constexpr auto kExtreme = []<typename T>(T a, T b) -> T {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto x = std::bit_cast<Bits>(a);
  const auto y = std::bit_cast<Bits>(b);
  const T ordered = a == b ? std::bit_cast<T>(kLargest ? x & y : x | y) : (a > b) == kLargest ? a : b;
  return std::isnan(a) ? (kKeepsNan ? a : b) : std::isnan(b) ? (kKeepsNan ? b : a) : ordered;
};

template <auto kFunction>
void binary_or_ternary(Decoder& decoder) {
  if (decoder.operand_count() < 4) return binary<kFunction>(decoder);
  const Handler handler = lanewise([](float a, float b, float c) { return canonical(kFunction(kFunction(a, b), c)); });
  decoder.require(decoder.take("f32"));
  decoder.emit_uniform(handler, {Kind::F32, 4}, 3);
}

template <bool kLargest>
void extreme(Decoder& decoder) {
  if (decoder.take("NaN")) return binary_or_ternary<kExtreme<kLargest, true>>(decoder);
  binary_or_ternary<kExtreme<kLargest, false>>(decoder);
}

/// These touch only the sign, even of a NaN.
void sign_operation(Decoder& decoder) {
  const Type type = decoder.take_type();
  const uint64_t top = uint64_t{1} << (8 * type.bytes - 1);
  const uint64_t signs = type.paired ? top | top >> (4 * type.bytes) : top;
  const Slot first = decoder.source(1, type);
  const Slot value = decoder.take("ftz") ? emit_flushed(decoder, first, type) : first;
  const Handler handler = for_width(type, [&]<typename T>(T) {
    if (decoder.name() == "neg") return lanewise([](T a, T sign) -> T { return a ^ sign; });
    if (decoder.name() == "abs") return lanewise([](T a, T sign) -> T { return a & ~sign; });
    return lanewise([](T a, T sign, T b) -> T { return (a & sign) | (b & ~sign); });
  });
  const Slot second = decoder.name() == "copysign" ? decoder.source(2, type) : value;
  decoder.emit(handler, {decoder.result(0, type), value, decoder.constant(signs), second});
}

void classify(Decoder& decoder) {
  constexpr uint32_t kNumbers = 1 << FP_ZERO | 1 << FP_SUBNORMAL | 1 << FP_NORMAL;
  constexpr uint32_t kClasses[] = {
      kNumbers,         1 << FP_INFINITE, kNumbers | 1 << FP_INFINITE, 1 << FP_NAN, 1 << FP_NORMAL | 1 << FP_ZERO,
      1 << FP_SUBNORMAL};
  const uint32_t wanted =
      kClasses[decoder.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})];
  const Type type = decoder.take_type();
  const Handler handler = for_float(type, []<typename T>(T) {
    return lanewise([](T a, uint32_t classes) -> uint32_t { return classes >> std::fpclassify(a) & 1; });
  });
  decoder.require(handler != nullptr);
  decoder.emit(handler, {decoder.result(0, kPredicate), decoder.source(1, type), decoder.constant(wanted)});
}

constexpr Opcode kOpcodes[] = {
    {"add", binary<[](auto a, auto b) { return a + b; }>},
    {"sub", binary<[](auto a, auto b) { return a - b; }>},
    {"mul", binary<[](auto a, auto b) { return a * b; }>},
    {"div", divide},
    {"fma", fused_multiply_add},
    {"mad", fused_multiply_add},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"neg", sign_operation},
    {"abs", sign_operation},
    {"copysign", sign_operation},
    {"testp", classify},
    {"sqrt", unary<[](auto a) { return std::sqrt(a); }>},
    {"rcp", unary<[](auto a) { return 1 / a; }>},
    {"rsqrt", unary<[](double a) { return 1 / std::sqrt(a); }>},
    {"ex2", unary<[](auto a) { return std::exp2(a); }>},
    {"lg2", unary<[](auto a) { return std::log2(a); }>},
    {"sin", unary<[](auto a) { return std::sin(a); }>},
    {"cos", unary<[](auto a) { return std::cos(a); }>},
    {"tanh", unary<[](auto a) { return std::tanh(a); }>},
};

}  // namespace

Slot emit_flushed(Decoder& decoder, Slot value, Type type) {
  const Handler handler = for_float(type, []<typename T>(T) {
    return lanewise([](T a) { return std::abs(a) < std::numeric_limits<T>::min() ? std::copysign(T{0}, a) : a; });
  });
  decoder.require(handler != nullptr);
  const Slot flushed = decoder.temporary();
  decoder.emit(handler, {flushed, value});
  return flushed;
}

void emit_saturated(Decoder& decoder, Slot destination, Slot value, Type type) {
  const Handler handler =
      for_float(type, []<typename T>(T) { return lanewise([](T a) -> T { return a > 0 ? (a < 1 ? a : 1) : 0; }); });
  decoder.emit(handler, {destination, value});
}

void apply_rounding(Instruction& instruction, Rounding rounding) {
  if (rounding == Rounding::Nearest) return;
  instruction.immediate = rounding == Rounding::Zero   ? FE_TOWARDZERO
                          : rounding == Rounding::Down ? FE_DOWNWARD
                                                       : FE_UPWARD;
  instruction.inner = instruction.run;
  instruction.run = [](Warp& warp, const Instruction& wrapper, LaneMask mask) {
    std::fesetround(static_cast<int>(wrapper.immediate));
    wrapper.inner(warp, wrapper, mask);
    std::fesetround(FE_TONEAREST);
  };
}

Opcodes float_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
