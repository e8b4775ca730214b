#pragma once

#include <optional>

#include "cpu/llvm_emitter/writer.h"

namespace thor::cpu::llvm {

/// The memory that a `Load`, `Store` or `Stream` reaches.
struct Access {
  kernel::Type type;
  Operand buffer;
  Operand offset;
  kernel::Type offset_type;
  std::optional<Operand> mask;
  int64_t alignment = 1;
};

/// Bools are bytes in memory.
constexpr DType stored_dtype(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

Operand emit_load(Writer& out, Access access);
void emit_store(Writer& out, Access access, const Operand& value);
void emit_stream(Writer& out, Access access, const Operand& value);

}  // namespace thor::cpu::llvm
