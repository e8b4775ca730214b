#pragma once

#include "cuda/contraction/axis.h"
#include "cuda/contraction/math.h"
#include "cuda/contraction/part.h"

namespace thor::cuda {

/// The stores of a nest, as a function of its sums.
struct Epilogue {
  Part part;
  int lanes = 1;
};

Epilogue make_epilogue(const kernel::Nest& nest, kernel::ExprId sum, const Space& space, const Math& math,
                       const CompileOptions& options);

/// The plain epilogue of `math`, for a kernel that will not call it.
Epilogue idle_epilogue(const Math& math);

}  // namespace thor::cuda
