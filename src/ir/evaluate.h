#pragma once

#include <span>

#include "ir/op.h"
#include "ir/scalar.h"

namespace thor {

/// The reference meaning of the elementwise `op` on one element. `result` is the dtype of the answer.
Scalar evaluate(Op op, DType result, std::span<const Scalar> operands);

}  // namespace thor
