#pragma once

#include <functional>

#include "ir/graph.h"

namespace thor {

using ConvolutionTest = std::function<bool(const ConvolveAttrs&, const TensorType& input, const TensorType& weight)>;

/// Turns each convolution that no library `keeps` into a contraction with a view of its padded input's windows.
///   before:  %2 = convolve %0, %1 ... : f32[1, 8, 30]        (%0 is f32[1, 4, 32], %1 is f32[8, 4, 3])
///   after:   %2 = view %0 (i, j, k, l) -> (i, k, j + l) : f32[1, 30, 4, 3]
///            %3 = contract %2 (i, k, s0, s1), %1 (j, s0, s1) : f32[1, 8, 30]
Graph expand_convolutions(const Graph& graph, const ConvolutionTest& keeps);

}  // namespace thor
