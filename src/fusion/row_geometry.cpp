#include "fusion/row_geometry.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "nest/transforms.h"

namespace thor {

RowGeometry row_geometry(std::vector<RowAxis> axes, int element_bytes, Dim footprint) {
  std::erase_if(axes, [](RowAxis axis) { return axis.extent == 1; });
  // A few interleaved rows run side by side, as one.
  if (!axes.empty() && !axes.back().along_row && axes.back().extent <= kernel::kShortExtent) axes.pop_back();
  RowGeometry geometry;
  for (const RowAxis axis : std::views::reverse(axes)) {
    (axis.along_row ? geometry.length : geometry.rows) *= axis.extent;
    if (geometry.length == 1) geometry.width = geometry.rows;
  }
  geometry.slab_bytes = std::min(footprint, geometry.width * geometry.length * element_bytes);
  return geometry;
}

RowGeometry row_geometry(const TensorType& type, const Layout& layout, const Axes& reduced) {
  std::vector<RowAxis> axes;
  for (const int axis : layout.order())
    axes.push_back({type.shape[axis], std::ranges::find(reduced, axis) != reduced.end()});
  return row_geometry(std::move(axes), size_of(type.dtype), layout.footprint);
}

Refusal check_rows(const RowGeometry& geometry, const CostModel& model) {
  const bool contiguous = geometry.is_contiguous();
  if (geometry.rows < (contiguous ? model.enough_rows : model.enough_columns) &&
      geometry.length > (contiguous ? model.longest_serial_row : model.longest_serial_column))
    return refuse("fusing it would leave {} x {} elements, too few rows to run in parallel", geometry.rows,
                  geometry.length);
  return check_columns(geometry, model);
}

Refusal check_columns(const RowGeometry& geometry, const CostModel& model) {
  if (!geometry.is_contiguous() && geometry.length > model.longest_cached_column &&
      geometry.slab_bytes > model.cache_bytes)
    return refuse("fusing it would walk columns of {} strided elements, which do not stay in cache", geometry.length);
  return std::nullopt;
}

}  // namespace thor
