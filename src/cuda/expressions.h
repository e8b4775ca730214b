#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ir/scalar.h"
#include "kernel/kernel.h"

// How one lane of the kernel IR is spelled in CUDA C++. Operands must be names, literals or other primary expressions.

namespace thor::cuda {

/// Halves are held as their bits.
std::string type_name(DType dtype);
/// The type of an element in memory, where a bool is any byte.
std::string storage_name(DType dtype);
DType unsigned_dtype(int bytes);

/// Exact to the bit.
std::string literal(Scalar value);
/// The same bits as another dtype of that size. To a bool, whether any is set.
std::string reinterpret(const std::string& operand, DType from, DType to);

/// An instruction from `Add` to `Library`, or a warp exchange, whose first operand has dtype `operand_dtype`.
std::string expression(const kernel::Instruction& instruction, DType operand_dtype,
                       std::span<const std::string> operands);

/// The definitions of the type names, and of those helper functions that `code` calls.
std::string prelude_for(std::string_view code);

}  // namespace thor::cuda
