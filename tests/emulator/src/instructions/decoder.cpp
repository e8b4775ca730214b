#include "instructions/decoder.h"

#include <algorithm>
#include <string>

#include "fault.h"
#include "instructions/kernel_builder.h"
#include "instructions/lanewise.h"

namespace thor::emulator {

using Form = ptx::Operand::Form;

Decoder::Decoder(KernelBuilder& builder, const ptx::Statement& statement) : builder_(builder), statement_(statement) {
  std::string_view rest = statement.opcode;
  for (size_t dot = rest.rfind('.'); dot != std::string_view::npos; dot = rest.rfind('.')) {
    require(modifier_count_ < modifiers_.size());
    modifiers_[modifier_count_++] = rest.substr(dot + 1);
    rest = rest.substr(0, dot);
  }
  std::reverse(modifiers_.begin(), modifiers_.begin() + modifier_count_);
  name_ = rest;
}

void Decoder::finish() const {
  require(std::ranges::all_of(modifiers_, &std::string_view::empty));
  require(used_operands_ + 1 == uint32_t{1} << operand_count());
}

void Decoder::refuse() const {
  fail(Result::InvalidPtx, "unknown instruction in %s: %s", builder_.kernel().name.c_str(),
       std::string(statement_.text).c_str());
}

void Decoder::require_target(int sm) const {
  if (builder_.target() < sm)
    fail(Result::InvalidPtx, "this instruction needs sm_%d: %s", sm, std::string(statement_.text).c_str());
}

bool Decoder::take(std::string_view modifier) {
  for (size_t index = 0; index < modifier_count_; ++index) {
    if (modifiers_[index] != modifier) continue;
    modifiers_[index] = {};
    return true;
  }
  return false;
}

int Decoder::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return static_cast<int>(&choice - choices.begin());
  }
  return -1;
}

int Decoder::take_one(std::initializer_list<std::string_view> choices) {
  const int index = take_any(choices);
  require(index >= 0);
  return index;
}

void Decoder::ignore_prefixed(std::string_view prefix) {
  for (size_t index = 0; index < modifier_count_; ++index) {
    if (modifiers_[index].starts_with(prefix)) modifiers_[index] = {};
  }
}

Type Decoder::take_type() {
  for (size_t index = 0; index < modifier_count_; ++index) {
    if (const std::optional<Type> type = type_named(modifiers_[index])) {
      modifiers_[index] = {};
      return *type;
    }
  }
  refuse();
}

Space Decoder::take_space() {
  for (size_t index = 0; index < modifier_count_; ++index) {
    if (const std::optional<Space> space = space_named(modifiers_[index])) {
      modifiers_[index] = {};
      return *space == Space::Constant ? Space::Global : *space;
    }
  }
  return Space::Generic;
}

std::optional<Rounding> Decoder::take_rounding() {
  const int index = take_any({"rn", "rz", "rm", "rp"});
  return index < 0 ? std::nullopt : std::optional(static_cast<Rounding>(index));
}

const ptx::Operand& Decoder::operand(size_t index) {
  require(index < operand_count());
  used_operands_ |= uint32_t{1} << index;
  return statement_.operands[index];
}

std::span<const ptx::Operand> Decoder::elements(size_t index) {
  const ptx::Operand& whole = operand(index);
  return whole.form == Form::List || whole.form == Form::Pair ? std::span(whole.parts) : std::span(&whole, 1);
}

Slot Decoder::source(const ptx::Operand& operand, Type type) {
  if (operand.form == Form::List && operand.parts.size() == 1) return source(operand.parts.front(), type);
  if (operand.form != Form::Name) return constant(ptx::literal_bits(operand, type));
  const Symbol symbol = builder_.symbol(operand.name);
  if (symbol.space != Space::Register) return constant(symbol.place + operand.value);
  require(symbol.bytes >= type.bytes && operand.value == 0);
  const auto slot = static_cast<Slot>(symbol.place);
  const bool narrows = symbol.bytes == 8 && type.bytes < 8;
  if (!operand.negated && !narrows) return slot;
  const Slot derived = temporary();
  emit(narrows ? shifted_word() : exclusive_or(), {derived, slot, constant(narrows ? 0 : 1)});
  return derived;
}

Slot Decoder::result(const ptx::Operand& operand, Type type) {
  if (operand.form == Form::List && operand.parts.size() == 1) return result(operand.parts.front(), type);
  require(operand.form == Form::Name && !operand.negated);
  if (operand.name == "_") return temporary();
  const Symbol symbol = builder_.symbol(operand.name);
  require(symbol.space == Space::Register && symbol.bytes >= type.bytes);
  return symbol.place;
}

bool Decoder::is_wide(const ptx::Operand& operand) {
  return operand.form == Form::Name && operand.name != "_" && builder_.symbol(operand.name).bytes == 8;
}

bool Decoder::is_predicate(const ptx::Operand& operand) {
  return operand.form == Form::Name && builder_.symbol(operand.name).is_predicate;
}

Slot Decoder::constant(uint64_t value) { return builder_.constant(value); }
Slot Decoder::temporary() { return builder_.temporary(temporaries_++); }
Slot Decoder::carry() { return builder_.carry(); }

uint64_t Decoder::integer(size_t index) {
  require(operand(index).form == Form::Integer);
  return operand(index).value;
}

Instruction& Decoder::emit(Handler handler, std::initializer_list<Slot> operands) {
  Instruction instruction{.run = handler};
  std::ranges::copy(operands, instruction.operands.begin());
  if (statement_.guard) {
    instruction.guard = builder_.symbol(statement_.guard->name).place;
    instruction.guard_flip = statement_.guard->negated ? kAllLanes : 0;
  }
  builder_.kernel().statements.push_back(statement_.text);
  return builder_.kernel().code.emplace_back(instruction);
}

Instruction& Decoder::emit_uniform(Handler handler, Type type, size_t sources) {
  require(handler != nullptr);
  decltype(Instruction::operands) slots = {result(0, type)};
  for (size_t index = 1; index <= sources; ++index) slots[index] = source(index, type);
  Instruction& instruction = emit(handler);
  instruction.operands = slots;
  return instruction;
}

Instruction& Decoder::emit_access(Handler handler, size_t index, Space space, uint32_t bytes) {
  const ptx::Operand& address = operand(index);
  require(address.form == Form::Address);
  const Symbol base = address.name.empty() ? Symbol{space} : builder_.symbol(address.name);
  Instruction& instruction = emit(handler);
  instruction.immediate = static_cast<int64_t>(address.value);
  if (base.space == Space::Register) {
    instruction.space = space == Space::Parameter && builder_.inside_call() ? Space::Local : space;
    instruction.address = base.place;
    instruction.wide_address = base.bytes == 8;
  } else {
    instruction.space = base.space;
    instruction.address = constant(0);
    instruction.immediate += static_cast<int64_t>(base.place);
  }
  if (instruction.space == Space::Shared || instruction.space == Space::Generic)
    builder_.kernel().shared_granule = std::min(builder_.kernel().shared_granule, bytes);
  return instruction;
}

}  // namespace thor::emulator
