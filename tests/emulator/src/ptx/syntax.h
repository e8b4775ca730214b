#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ptx/types.h"

// PTX as written. Every name is a view of the text that was parsed.

namespace thor::emulator::ptx {

struct Operand {
  enum class Form : uint8_t {
    Name,
    Integer,
    Single,   ///< `0f3F800000`
    Double,   ///< `0d3FF0000000000000`
    Address,  ///< `[name+value]`
    List,     ///< `{a, b}` or `(a, b)`
    Pair,     ///< `a|b`
  };
  Form form = Form::Name;
  bool negated = false;
  std::string_view name;
  uint64_t value = 0;  ///< A number's bits, or the offset from a name.
  std::vector<Operand> parts;
};

struct Variable {
  std::string_view name;
  Space space = Space::Register;
  Type type;
  uint64_t elements = 1;  ///< Zero for an array whose size the launch gives.
  uint32_t alignment = 1;
  uint32_t family = 0;  ///< `%r<8>` declares a family of eight registers.
  std::vector<Operand> initializer;

  uint64_t bytes() const { return elements * type.bytes; }
};

struct Statement {
  std::string_view opcode;  ///< With its modifiers.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::string_view text;
};

struct Scope {
  /// Exactly one of a label, a statement and a nested scope.
  struct Item {
    std::string_view label;
    Statement statement;
    std::vector<Scope> nested;
  };
  std::vector<Variable> variables;
  std::vector<Item> items;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  uint32_t most_threads = 0;      ///< `.maxntid`, or zero.
  uint32_t required_threads = 0;  ///< `.reqntid`, or zero.
  Scope body;
};

struct Module {
  int version = 0;            ///< 88 for PTX 8.8.
  int target = 0;             ///< 89 for sm_89.
  bool exact_target = false;  ///< `sm_90a` runs on that architecture alone.
  std::vector<Variable> variables;
  std::vector<Function> functions;  ///< Those with a body.
};

Module parse(std::string_view text);

/// The number that the text starts with, or zero.
uint64_t leading_number(std::string_view text, int base = 10);

/// The bits of a literal as a value of `type`.
uint64_t literal_bits(const Operand& literal, Type type);

}  // namespace thor::emulator::ptx
