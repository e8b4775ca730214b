#pragma once

#include <string>

#include "cpu/isa.h"
#include "kernel/kernel.h"

namespace thor::cpu {

/// An LLVM module that defines one function, with the kernel's name and this C signature:
///   void (const uint64_t* parameters, int64_t task_begin, int64_t task_end, void* scratch)
/// It may call libm, `memcpy` and `memset`. Variables are `alloca`s, so it needs SROA but no other pass.
std::string emit_llvm(const kernel::Kernel& kernel, Isa isa);

}  // namespace thor::cpu
