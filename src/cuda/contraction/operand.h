#pragma once

#include <string_view>

#include "cuda/contraction/axis.h"
#include "cuda/contraction/math.h"
#include "cuda/contraction/part.h"

namespace thor::cuda {

/// How a template fills its tiles from one expression. `tile_loader.cuh` describes the traits.
struct Operand {
  Part part;
  int lanes = 1;
  bool is_copied = false;
};

/// A plain matrix if `value` is one. Otherwise asynchronous copies if it only moves elements or pads them with zeros
/// (a view, a gather, the windows of a convolution), and failing that a computation in registers.
Operand make_operand(std::string_view name, const kernel::Nest& nest, kernel::ExprId value, const Space& space,
                     const Math& math, const CompileOptions& options);

}  // namespace thor::cuda
