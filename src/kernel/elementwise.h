#pragma once

#include <span>

#include "ir/op.h"
#include "kernel/builder.h"

namespace thor::kernel {

/// Expands the graph's elementwise `op` into instructions with NumPy's semantics. `result` is the dtype of the answer.
/// Operands may mix scalars and vectors. No input traps, and a lane's bits depend neither on its neighbours nor on
/// the number of lanes.
Value elementwise(Builder& builder, Op op, DType result, std::span<const Value> operands);

}  // namespace thor::kernel
