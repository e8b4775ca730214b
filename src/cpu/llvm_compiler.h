#pragma once

#include <string>
#include <string_view>

#include "cpu/isa.h"

namespace thor::cpu {

/// A relocatable ELF object from LLVM IR, through the shared library that llvmlite ships.
std::string compile_llvm(std::string_view source, Isa isa);

/// Identifies the compiler without loading it.
std::string llvm_identity(Isa isa);

}  // namespace thor::cpu
