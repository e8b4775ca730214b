#pragma once

#include <vector>

#include "fusion/cost_model.h"
#include "fusion/refusal.h"
#include "ir/layout.h"

namespace thor {

/// A computation seen as independent rows, each of which one worker walks from end to end.
struct RowGeometry {
  Dim rows = 1;
  Dim length = 1;
  Dim width = 1;       ///< How many rows interleave in memory.
  Dim slab_bytes = 0;  ///< The memory that those rows cover together.

  bool is_contiguous() const { return width == 1; }
};

struct RowAxis {
  Dim extent = 1;
  bool along_row = false;
};

/// `axes` are in memory order, outermost first.
RowGeometry row_geometry(std::vector<RowAxis> axes, int element_bytes, Dim footprint);
/// Of a reduction of `type` over `reduced`.
RowGeometry row_geometry(const TensorType& type, const Layout& layout, const Axes& reduced);

/// Refuses rows that would leave the machine idle or thrash its cache.
Refusal check_rows(const RowGeometry& geometry, const CostModel& model);
Refusal check_columns(const RowGeometry& geometry, const CostModel& model);  ///< Only the latter.

}  // namespace thor
