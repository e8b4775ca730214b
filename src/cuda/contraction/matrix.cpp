#include "cuda/contraction/matrix.h"

#include <algorithm>

#include "cuda/contraction/part.h"

namespace thor::cuda {

using namespace kernel;

std::optional<std::vector<Argument>> matrix_arguments(const Expressions& exprs, const Memory& memory,
                                                      const Index& index, const Space& space, int contiguous_axis,
                                                      int lanes) {
  const auto is_counter = [&](const Term& term) { return exprs[term.expr].kind == ExprKind::Counter; };
  const Axis& contiguous = space[contiguous_axis];
  if (!memory.aligned || !std::ranges::all_of(index.terms, is_counter) || stride_along(exprs, index, contiguous) != 1)
    return std::nullopt;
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
