#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "machine/kernel.h"
#include "ptx/syntax.h"

namespace thor::emulator {

struct GlobalAddress {
  std::string_view name;
  uint64_t address;
};

/// Fails on any instruction, modifier or operand that the emulator does not know.
Kernel decode_kernel(const ptx::Module& module, const ptx::Function& entry, std::span<const GlobalAddress> globals);

/// The first four are in the order of PTX's `rn`, `rz`, `rm` and `rp`.
enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

class KernelBuilder;

/// One PTX statement on its way to becoming instructions. Its decoding function must use up every modifier and operand.
class Decoder {
 public:
  Decoder(KernelBuilder& builder, const ptx::Statement& statement);
  void finish() const;

  std::string_view name() const { return name_; }
  [[noreturn]] void refuse() const;
  void require(bool condition) const {
    if (!condition) refuse();
  }
  /// Refuses the statement in PTX for an older architecture.
  void require_target(int sm) const;

  bool take(std::string_view modifier);
  /// The index of the first choice that is present, or -1.
  int take_any(std::initializer_list<std::string_view> choices);
  int take_one(std::initializer_list<std::string_view> choices);
  void ignore_prefixed(std::string_view prefix);
  Type take_type();
  Space take_space();
  std::optional<Rounding> take_rounding();

  size_t operand_count() const { return statement_.operands.size(); }
  const ptx::Operand& operand(size_t index);
  /// The elements of a braced list, or the operand alone.
  std::span<const ptx::Operand> elements(size_t index);

  Slot source(const ptx::Operand& operand, Type type);
  Slot source(size_t index, Type type) { return source(operand(index), type); }
  Slot result(const ptx::Operand& operand, Type type);
  Slot result(size_t index, Type type) { return result(operand(index), type); }
  /// Whether the operand is a 64-bit register.
  bool is_wide(const ptx::Operand& operand);
  bool is_predicate(const ptx::Operand& operand);
  Slot constant(uint64_t value);
  /// Room for 64 bits, until the statement ends.
  Slot temporary();
  Slot carry();
  uint64_t integer(size_t index);

  /// The instruction takes the statement's guard. The reference lasts until the next one is emitted.
  Instruction& emit(Handler handler, std::initializer_list<Slot> operands = {});
  /// Emits with all the statement's operands, each of `type`.
  Instruction& emit_uniform(Handler handler, Type type, size_t sources);
  /// Emits an instruction that accesses `bytes` at the address in operand `index`.
  Instruction& emit_access(Handler handler, size_t index, Space space, uint32_t bytes);

  KernelBuilder& builder() const { return builder_; }

 private:
  KernelBuilder& builder_;
  const ptx::Statement& statement_;
  std::string_view name_;
  std::array<std::string_view, 16> modifiers_;  ///< Those that were taken are empty.
  size_t modifier_count_ = 0;
  uint32_t used_operands_ = 0;
  size_t temporaries_ = 0;
};

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};
using Opcodes = std::span<const Opcode>;

// Each file of instructions lists its own. An opcode that integers and floats share is listed by both.
Opcodes integer_opcodes();
Opcodes float_opcodes();
Opcodes bit_opcodes();
Opcodes move_opcodes();
Opcodes conversion_opcodes();
Opcodes memory_opcodes();
Opcodes atomic_opcodes();
Opcodes collective_opcodes();
Opcodes matrix_opcodes();
Opcodes control_opcodes();

}  // namespace thor::emulator
