#pragma once

#include <optional>
#include <vector>

#include "cuda/contraction/axis.h"
#include "runtime/launch.h"

namespace thor::cuda {

/// Whether elements of one dtype can be multiplied and added as the other's, bit for bit.
constexpr bool has_same_bits(DType a, DType b) {
  return a == b || (is_integer(a) && is_integer(b) && size_of(a) == size_of(b));
}

/// The members of a plain `Matrix` or `Result`, if `memory[index]` is a batch of strided matrices over `space` that
/// divides into aligned runs of `lanes` along `space[contiguous_axis]`.
std::optional<std::vector<Argument>> matrix_arguments(const kernel::Expressions& exprs, const kernel::Memory& memory,
                                                      const kernel::Index& index, const Space& space,
                                                      int contiguous_axis, int lanes);

}  // namespace thor::cuda
