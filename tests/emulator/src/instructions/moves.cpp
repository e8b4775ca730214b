// Moves, comparisons and selections.

#include "instructions/lanewise.h"

namespace thor::emulator {
namespace {

constexpr uint32_t kLess = 1;
constexpr uint32_t kEqual = 2;
constexpr uint32_t kGreater = 4;
constexpr uint32_t kUnordered = 8;

/// Joins several parts, the lowest first, into one word.
void emit_packed(Decoder& decoder, Slot destination, std::span<const ptx::Operand> parts, Type part) {
  const Handler insert =
      lanewise([](uint32_t below, uint32_t above, uint32_t by) { return (below & ((1U << by) - 1)) | above << by; });
  Slot packed = decoder.source(parts.front(), part);
  for (size_t index = 1; index < parts.size(); ++index) {
    const Slot below = std::exchange(packed, index + 1 == parts.size() ? destination : decoder.temporary());
    decoder.emit(insert, {packed, below, decoder.source(parts[index], part), decoder.constant(8 * part.bytes * index)});
  }
}

void move(Decoder& decoder) {
  const Type type = decoder.take_type();
  const std::span<const ptx::Operand> results = decoder.elements(0);
  const std::span<const ptx::Operand> sources = decoder.elements(1);
  const size_t parts = results.size() * sources.size();
  if (parts == 1) {
    decoder.emit_uniform(copy_of(type), type, 1);
    return;
  }
  const Type part{Kind::Bits, static_cast<uint8_t>(type.bytes / parts)};
  if (results.size() > 1) {
    const Handler extract =
        type.bytes == 8 ? shifted_word() : lanewise([](uint32_t a, uint32_t by) { return a >> by; });
    for (size_t index = 0; index < parts; ++index)
      decoder.emit(extract, {decoder.result(results[index], part), decoder.source(1, type),
                             decoder.constant(8 * part.bytes * index)});
    return;
  }
  const Slot destination = decoder.result(0, type);
  if (type.bytes < 8) return emit_packed(decoder, destination, sources, part);
  const auto word_of = [&](std::span<const ptx::Operand> half) {
    if (half.size() == 1) return decoder.source(half.front(), part);
    const Slot word = decoder.temporary();
    emit_packed(decoder, word, half, part);
    return word;
  };
  decoder.emit(joined_words(), {destination, word_of(sources.first(parts / 2)), word_of(sources.last(parts / 2))});
}

void convert_address(Decoder& decoder) {
  const uint64_t window = window_of(decoder.take_space());
  const Slot shift = decoder.constant(decoder.take("to") ? -window : window);
  const Type type = decoder.take_type();
  decoder.require(type.bytes == 8);
  decoder.emit(lanewise([](uint64_t a, uint64_t b) { return a + b; }),
               {decoder.result(0, type), decoder.source(1, type), shift});
}

void select(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_width(
      type, []<typename T>(T) { return lanewise([](T a, T b, uint32_t first) -> T { return first ? a : b; }); });
  decoder.emit(handler, {decoder.result(0, type), decoder.source(1, type), decoder.source(2, type),
                         decoder.source(3, kPredicate)});
}

/// The outcomes for which the statement's comparison holds.
uint32_t take_relation(Decoder& decoder) {
  if (const int index = decoder.take_any(
          {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
      index >= 0) {
    return index + 1;  // They are listed by their outcomes' bits.
  }
  constexpr uint32_t kUnsignedRelations[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsignedRelations[decoder.take_one({"lo", "ls", "hi", "hs"})];
}

/// Compares operands 1 and 2, or one element of each, and joins the outcome with operand 3 if the statement says how.
class Comparison {
 public:
  Comparison(Decoder& decoder, Type type)
      : decoder_(decoder),
        type_(type),
        relation_(take_relation(decoder)),
        logic_(decoder.take_any({"and", "or", "xor"})),
        flushes_(decoder.take("ftz") && type.kind == Kind::F32) {}

  void emit(Slot destination, int element, bool opposite) {
    const auto make = []<typename T>(T) {
      return lanewise([](T a, T b, uint32_t relation) -> uint32_t {
        const uint32_t outcome = (a < b) * kLess | (a == b) * kEqual | (a > b) * kGreater;
        return ((outcome | (outcome == 0) * kUnordered) & relation) != 0;
      });
    };
    const Handler handler = type_.is_narrow_float() ? make(double{})
                            : type_.is_float()      ? for_float(type_, make)
                                                    : for_integer(type_, make);
    decoder_.require(handler != nullptr);
    const Slot outcome = logic_ < 0 ? destination : decoder_.temporary();
    decoder_.emit(
        handler, {outcome, input(1, element), input(2, element), decoder_.constant(opposite ? ~relation_ : relation_)});
    if (logic_ >= 0) decoder_.emit(word_logic(logic_), {destination, outcome, decoder_.source(3, kPredicate)});
  }

 private:
  Slot input(size_t index, int element) {
    const Slot slot = decoder_.source(index, type_);
    if (type_.is_narrow_float()) return emit_widened(decoder_, slot, type_, element);
    return flushes_ ? emit_flushed(decoder_, slot, type_) : slot;
  }

  Decoder& decoder_;
  Type type_;
  uint32_t relation_;
  int logic_;
  bool flushes_;
};

void set_predicate(Decoder& decoder) {
  const Type type = decoder.take_type();
  Comparison comparison(decoder, type);
  const std::span<const ptx::Operand> results = decoder.elements(0);
  if (results.size() == 1) return comparison.emit(decoder.result(0, kPredicate), 0, false);
  const Slot second = decoder.temporary();
  comparison.emit(second, type.paired, !type.paired);
  comparison.emit(decoder.result(results[0], kPredicate), 0, false);
  decoder.emit(copy_of(kPredicate), {decoder.result(results[1], kPredicate), second});
}

void set_value(Decoder& decoder) {
  const Type result = decoder.take_type();
  const Type type = decoder.take_type();
  const uint32_t truth = result.kind == Kind::F32    ? 0x3f800000
                         : result.kind == Kind::F16  ? 0x3c00
                         : result.kind == Kind::BF16 ? 0x3f80
                         : type.paired               ? 0xffff
                                                     : 0xffffffff;
  Comparison comparison(decoder, type);
  const Slot low = decoder.temporary();
  const Slot high = type.paired ? decoder.temporary() : decoder.constant(0);
  comparison.emit(low, 0, false);
  if (type.paired) comparison.emit(high, 1, false);
  decoder.emit(lanewise([](uint32_t a, uint32_t b, uint32_t value) { return a * value | b * value << 16; }),
               {decoder.result(0, result), low, high, decoder.constant(truth)});
}

constexpr Opcode kOpcodes[] = {
    {"mov", move}, {"cvta", convert_address}, {"selp", select}, {"setp", set_predicate}, {"set", set_value},
};

}  // namespace

Handler copy_of(Type type) {
  return for_width(type, []<typename T>(T) { return lanewise([](T a) { return a; }); });
}

Handler shifted_word() {
  return lanewise([](uint64_t a, uint32_t by) { return static_cast<uint32_t>(a >> by); });
}

Handler joined_words() {
  return lanewise([](uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; });
}

Opcodes move_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
