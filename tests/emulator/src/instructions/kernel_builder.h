#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "instructions/decoder.h"

namespace thor::emulator {

struct Symbol {
  Space space = Space::Register;
  uint64_t place = 0;  ///< A register's slot, or an address in the space.
  uint8_t bytes = 0;   ///< Of a register.
  bool is_predicate = false;
};

/// Gives a kernel's names their registers and addresses, and inlines its calls, whose arguments go in local memory.
class KernelBuilder {
 public:
  KernelBuilder(const ptx::Module& module, std::span<const GlobalAddress> globals);
  Kernel build(const ptx::Function& entry);

  Kernel& kernel() { return kernel_; }
  int target() const { return module_.target; }
  Symbol symbol(std::string_view name);
  Slot constant(uint64_t value);
  Slot temporary(size_t index);
  Slot carry() const { return carry_; }

  /// Aims the last instruction at a label, or at the end of the function that is being inlined.
  void aim_at(std::string_view label);
  void aim_at_return() { branches_.emplace_back(kernel_.code.size() - 1, calls_.back().end); }
  bool inside_call() const { return !calls_.empty(); }
  void inline_call(std::string_view name, std::span<const ptx::Operand> results,
                   std::span<const ptx::Operand> arguments);

 private:
  struct Names {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, size_t> labels;
    std::vector<const ptx::Variable*> families;
  };
  struct Call {
    const ptx::Function* function;
    size_t end;
  };

  Slot allocate(int planes);
  Symbol place(const ptx::Variable& variable);
  std::optional<Symbol> outer_symbol(std::string_view name);
  void decode(const ptx::Scope& scope);
  void decode(const ptx::Statement& statement);
  size_t new_label();
  void bind(size_t label);

  const ptx::Module& module_;
  std::span<const GlobalAddress> globals_;
  Kernel kernel_;
  std::vector<Names> scopes_;  ///< The first holds the module's variables and the special registers.
  std::vector<Call> calls_;
  std::vector<uint32_t> label_positions_;
  std::vector<std::pair<size_t, size_t>> branches_;  ///< An instruction and its label.
  std::unordered_map<uint64_t, Slot> constants_;
  std::vector<Slot> temporaries_;
  Slot carry_ = 0;
  uint32_t shared_end_ = 0;
  std::unordered_map<const ptx::Variable*, uint32_t> shared_addresses_;  ///< Every call of a function sees the same.
  Slot dynamic_shared_ = kNoSlot;
};

}  // namespace thor::emulator
