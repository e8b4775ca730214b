#pragma once

#include <vector>

#include "cpu/llvm_emitter/writer.h"

namespace thor::cpu::llvm {

/// An instruction from `Add` to `Bitcast`. `from` is the dtype of its first operand.
Operand emit_arithmetic(Writer& out, const kernel::Instruction& instruction, DType from,
                        const std::vector<Operand>& operands);

/// `Library` or `Patch`.
Operand emit_library(Writer& out, const kernel::Instruction& instruction, const std::vector<Operand>& operands);

Operand emit_native(Writer& out, const kernel::Instruction& instruction, const std::vector<Operand>& operands);

}  // namespace thor::cpu::llvm
