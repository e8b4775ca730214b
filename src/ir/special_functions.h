#pragma once

#include "ir/op.h"

namespace thor {

/// The reference for `Erfcx` to `Digamma`, with SciPy's special values. It shares no formula with the kernels.
long double special_function(Op op, long double x);

}  // namespace thor
