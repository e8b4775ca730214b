#include "cuda/routines/rows.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "support/arithmetic.h"

namespace thor::cuda {
namespace {

using Axis = StridedRows::Axis;
constexpr size_t kRowAxes = 4;

Axis axis_or_none(const StridedRows& rows, size_t k) { return k < rows.across.size() ? rows.across[k] : Axis{}; }

/// Whether neighbouring rows lie closer together than neighbouring elements of a row.
bool runs_across(const StridedRows& rows, Dim Axis::* stride) {
  return !rows.across.empty() && std::abs(rows.along.*stride) > std::max<Dim>(std::abs(rows.across[0].*stride), 1);
}

}  // namespace

std::vector<RowArrays> slabs_of(const RowArrays& arrays) {
  std::vector<RowArrays> slabs = {arrays};
  while (slabs[0].rows.across.size() > kRowAxes) {
    // The first axis stays, for its locality.
    const std::vector<Axis>& axes = slabs[0].rows.across;
    const auto shortest = std::ranges::min_element(axes.begin() + 1, axes.end(), {}, &Axis::extent) - axes.begin();
    const Axis walked = axes[shortest];
    std::vector<RowArrays> thinner;
    for (RowArrays slab : slabs) {
      slab.rows.across.erase(slab.rows.across.begin() + shortest);
      for (Dim position = 0; position < walked.extent; ++position) {
        thinner.push_back(slab);
        slab.rows.source_start += walked.source_stride;
        slab.rows.target_start += walked.target_stride;
      }
    }
    slabs = std::move(thinner);
  }
  return slabs;
}

int rows_side_by_side(const StridedRows& rows, int most) {
  const bool is_strided = runs_across(rows, &Axis::source_stride) || runs_across(rows, &Axis::target_stride);
  return is_strided ? threads_for(rows.across[0].extent, most) : 1;
}

int threads_for(Dim wanted, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<Dim>(wanted, 1, most)));
}

Tiling tile_rows(const StridedRows& rows, int team_size, int block_size, const Tuning& tuning) {
  Tiling tiling = {.team_size = team_size,
                   .block_size = block_size,
                   .pitch = team_size * tuning.tile_items,
                   .loads_across = runs_across(rows, &Axis::source_stride),
                   .stores_across = runs_across(rows, &Axis::target_stride)};
  // An odd pitch spreads a column over the banks, and this one still keeps the members of neighbouring teams apart.
  if ((tiling.loads_across || tiling.stores_across) && team_size > 1) tiling.pitch += tuning.tile_items;
  return tiling;
}

Pieces cut_row(Dim length, Dim tile, Dim wanted) {
  const Dim piece = round_up(ceil_div(length, wanted), tile);
  return {ceil_div(length, piece), piece};
}

ArgumentList& ArgumentList::add(Argument argument) {
  slots_.push_back(argument);
  return *this;
}

ArgumentList& ArgumentList::add(const Tiling& tiling) {
  add(std::countr_zero<unsigned>(tiling.team_size)).add(tiling.pitch);
  return add(tiling.loads_across).add(tiling.stores_across);
}

ArgumentList& ArgumentList::source(const RowArrays& arrays) {
  return operand(arrays.source, arrays.rows.source_start, arrays.rows, &Axis::source_stride);
}

ArgumentList& ArgumentList::target(const RowArrays& arrays) {
  return operand(arrays.target, arrays.rows.target_start, arrays.rows, &Axis::target_stride);
}

ArgumentList& ArgumentList::rows(const RowArrays& arrays) {
  add(arrays.rows.count()).add(arrays.rows.along.extent);
  for (size_t k = 0; k + 1 < kRowAxes; ++k) add(axis_or_none(arrays.rows, k).extent);
  return *this;
}

ArgumentList& ArgumentList::operand(Argument data, Dim start, const StridedRows& rows, Dim Axis::* stride) {
  add(data).add(start).add(rows.along.*stride);
  for (size_t k = 0; k < kRowAxes; ++k) add(axis_or_none(rows, k).*stride);
  return *this;
}

Argument reserve(Schedule& schedule, Dim bytes) {
  const Argument start = {Argument::Kind::Workspace, schedule.workspace_bytes};
  schedule.workspace_bytes += round_up(bytes, 256);
  return start;
}

StridedRows dense_rows(Dim count, Dim length) { return rows_along(1, {count, length}, {length, 1}, {length, 1}); }

std::string template_type(DType dtype) { return dtype == DType::Bool ? "boolean" : to_string(dtype); }

DType unsigned_like(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return DType::U8;
    case 2: return DType::U16;
    case 4: return DType::U32;
    default: return DType::U64;
  }
}

}  // namespace thor::cuda
