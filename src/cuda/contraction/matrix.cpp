#include "cuda/contraction/matrix.h"

#include "cuda/contraction/part.h"
#include "nest/reads.h"

namespace thor::cuda {

using namespace kernel;

std::optional<std::vector<Argument>> matrix_arguments(const Expressions& exprs, const Memory& memory,
                                                      const Index& index, const Space& space, int contiguous_axis,
                                                      int lanes) {
  const Axis& contiguous = space[contiguous_axis];
  if (!memory.aligned || !is_affine(exprs, index) || stride_along(exprs, index, contiguous) != 1) return std::nullopt;
  const std::optional<Dim> batch_stride = stride_along(exprs, index, space[0]);
  const std::optional<Dim> stride = stride_along(exprs, index, space[contiguous_axis == 1 ? 2 : 1]);
  if (!batch_stride || !stride) return std::nullopt;
  for (const Dim number : {index.offset, *batch_stride, *stride, extent_of(exprs, contiguous)})
    if (number % lanes != 0) return std::nullopt;
  return {{{Argument::Kind::Buffer, memory.id},
           literal_argument(index.offset),
           literal_argument(*batch_stride),
           literal_argument(*stride)}};
}

}  // namespace thor::cuda
