#pragma once

#include "cuda/contraction/band.h"
#include "cuda/contraction/math.h"
#include "cuda/contraction/part.h"

namespace thor::cuda {

/// What turns the product of a query and a key into their score. It is plain if that is a constant factor, under masks
/// that `band` has absorbed.
Part make_score(const kernel::Nest& nest, const kernel::Attention& attention, const Band& band, const Math& math,
                const CompileOptions& options);

/// What says whether the scores go through a softmax, and performs the `row_stores` of one.
Part make_rows(const kernel::Nest& nest, const kernel::Attention& attention,
               const std::vector<kernel::Store>& row_stores, const Math& math, const CompileOptions& options);

/// What tells whether `band.filters` keep a score.
Part make_filter(const kernel::Nest& nest, const kernel::Attention& attention, const Band& band,
                 const CompileOptions& options);

}  // namespace thor::cuda
