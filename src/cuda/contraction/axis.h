#pragma once

#include <array>
#include <optional>
#include <vector>

#include "nest/nest.h"

namespace thor::cuda {

/// Loops that a template counts as one coordinate, with the last fastest. With no loops its extent is one.
using Axis = std::vector<kernel::LoopId>;
/// The coordinates of an operand (batch, line, depth), a result (batch, row, column) or a score (batch, query, key).
using Space = std::array<Axis, 3>;

/// The templates count coordinates and blocks in 32 bits, and run a little past the ends.
inline constexpr Dim kLongestAxis = Dim{1} << 30;

Dim extent_of(const kernel::Expressions& exprs, const Axis& axis);

/// The size of the step that `loop` takes through `index`; the largest `Dim` if it takes none, or an irregular one.
Dim step_size(const kernel::Expressions& exprs, const kernel::Index& index, kernel::LoopId loop);

/// The loops of `axis`, ordered so that the last takes the smallest steps through `index`.
Axis ordered_for(const kernel::Expressions& exprs, const kernel::Index& index, Axis axis);

/// The step of `index` for each one along `axis`, unless that varies.
std::optional<Dim> stride_along(const kernel::Expressions& exprs, const kernel::Index& index, const Axis& axis);

std::vector<kernel::ExprId> loads_of(const kernel::Expressions& exprs, kernel::ExprId root);
/// The load of the largest array that `operand` reads, which decides how threads should walk it; or `kNoExpr`.
kernel::ExprId main_load(const kernel::Nest& nest, kernel::ExprId operand);
/// Its index; or zero.
kernel::Index main_index(const kernel::Nest& nest, kernel::ExprId operand);

/// The order of the `summed` loops that suits the operand that is more nearly contiguous along them.
Axis ordered_for_operands(const kernel::Nest& nest, kernel::ExprId left, kernel::ExprId right, const Axis& summed);

/// The largest power of two, up to `most`, for which `loop` divides into runs that are contiguous and aligned in
/// `index`.
int aligned_run(const kernel::Expressions& exprs, const kernel::Index& index, kernel::LoopId loop, int most);

}  // namespace thor::cuda
