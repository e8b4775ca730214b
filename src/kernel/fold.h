#pragma once

#include "kernel/builder.h"

namespace thor::kernel {

/// A simpler value with the same bits as the pure `instruction`, or else absent. It looks at most two instructions
/// deep, and expects a constant to be the second operand of a commutative opcode.
///   before:  %2 = add %1, 3    %3 = add %2, -3    %4 = mul %3, 1
///   after:   %1
Value fold(Builder& builder, const Instruction& instruction);

}  // namespace thor::kernel
