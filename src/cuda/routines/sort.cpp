#include "cuda/routines/sort.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "cuda/routines/scan.h"
#include "runtime/sort_order.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::cuda {
namespace {

constexpr int kBlockSize = 256;
constexpr int kDigits = 256;     // A digit is a byte.
constexpr int kFewestTiles = 2;  // In a piece. With one, its counts would be a large part of the traffic.
constexpr int kRowsInSector = 8;
constexpr Dim kLargestU32 = std::numeric_limits<uint32_t>::max();

struct Sort {
  const Architecture& gpu;
  DType bits;
  SortOrder order;
  bool gives_positions;
};

void add_merge_sort(Schedule& schedule, const Sort& sort, const RowArrays& arrays) {
  const Tuning& tuning = sort.gpu.tuning();
  const int team_size = threads_for(ceil_div(arrays.rows.along.extent, tuning.tile_items), tuning.largest_sort_team);
  const int side_by_side = rows_side_by_side(arrays.rows, kRowsInSector);
  const int block_size = std::clamp(team_size * side_by_side, kBlockSize, tuning.largest_sort_team);
  const Tiling tiling = tile_rows(arrays.rows, team_size, block_size, tuning);
  const int slot_bytes = std::max(size_of(sort.bits), 4) + 2;  // A key and a position.
  ArgumentList arguments;
  arguments.source(arrays).target(arrays).rows(arrays).add(tiling);
  arguments.add(sort.order.largest).add(sort.order.flip).add(sort.gives_positions);
  schedule.stages.push_back(sort.gpu.stage({"merge_sort.cuh", format("MergeSort<{}>", sort.bits)}, arguments.slots(),
                                           {.tasks = ceil_div(arrays.rows.count(), tiling.rows()),
                                            .block_size = tiling.block_size,
                                            .shared_bytes = tiling.slots() * slot_bytes}));
}

/// The first pass reads the source, and the last writes the target. Between passes, the rows lie one after another.
RowArrays arrays_of_pass(RowArrays arrays, const std::array<Argument, 2>& copies, int pass, int passes) {
  const auto make_dense = [&](Dim StridedRows::Axis::* stride) {
    arrays.rows.along.*stride = 1;
    Dim next = arrays.rows.along.extent;
    for (StridedRows::Axis& axis : arrays.rows.across) axis.*stride = std::exchange(next, next * axis.extent);
  };
  if (pass > 0) {
    arrays.source = copies[(pass - 1) % 2];
    arrays.rows.source_start = 0;
    make_dense(&StridedRows::Axis::source_stride);
  }
  if (pass + 1 < passes) {
    arrays.target = copies[pass % 2];
    arrays.rows.target_start = 0;
    make_dense(&StridedRows::Axis::target_stride);
  }
  return arrays;
}

void add_radix_sort(Schedule& schedule, const Sort& sort, const RowArrays& arrays) {
  const Tuning& tuning = sort.gpu.tuning();
  const Dim rows = arrays.rows.count();
  const Dim length = arrays.rows.along.extent;
  const Dim wanted =
      std::max(ceil_div(2 * tuning.enough_threads / kBlockSize, rows), ceil_div(length, kLargestU32 / 2));
  const Pieces pieces = cut_row(length, Dim{kFewestTiles} * kBlockSize * tuning.radix_items, wanted);
  const Launch launch = {.tasks = rows * pieces.count, .block_size = kBlockSize};
  const int passes = size_of(sort.bits);
  const DType position = length <= kLargestU32 ? DType::U32 : DType::U64;

  const Argument counts = reserve(schedule, launch.tasks * kDigits * size_of(DType::U32));
  const Argument ends = reserve(schedule, launch.tasks * kDigits * size_of(DType::U64));
  std::array<Argument, 2> elements;
  std::array<Argument, 2> positions;
  for (int copy = 0; copy < std::min(passes - 1, 2); ++copy) {
    elements[copy] = reserve(schedule, rows * length * size_of(sort.bits));
    if (sort.gives_positions) positions[copy] = reserve(schedule, rows * length * size_of(position));
  }

  for (int pass = 0; pass < passes; ++pass) {
    const bool is_last = pass + 1 == passes;
    const RowArrays moved = arrays_of_pass(arrays, elements, pass, passes);
    ArgumentList arguments;
    arguments.source(moved).rows(moved).add(pieces).add(sort.order.largest).add(sort.order.flip);
    arguments.add(8 * pass).add(counts);
    schedule.stages.push_back(
        sort.gpu.stage({"radix_sort.cuh", format("CountDigits<{}>", sort.bits)}, arguments.slots(), launch));

    add_scan(schedule, sort.gpu, {counts, ends, dense_rows(rows, kDigits * pieces.count)}, DType::U32, DType::U64);

    arguments.add(ends).target(moved).add(sort.gives_positions && is_last);
    arguments.add(pass > 0 ? positions[(pass - 1) % 2] : Argument{}).add(is_last ? Argument{} : positions[pass % 2]);
    schedule.stages.push_back(sort.gpu.stage({"radix_sort.cuh", format("MoveByDigit<{}, {}>", sort.bits, position)},
                                             arguments.slots(), launch));
  }
}

}  // namespace

Schedule schedule_sort(const Architecture& gpu, const SortAttrs& attrs, const StoredArray& source,
                       const StoredArray& result) {
  const DType dtype = source.type.dtype;
  const Sort sort = {gpu, unsigned_like(dtype), sort_order(dtype, attrs.descending), attrs.positions};
  const RowArrays arrays = {{Argument::Kind::Buffer, source.buffer},
                            {Argument::Kind::Buffer, result.buffer},
                            rows_along(attrs.axis, source.type.shape, source.strides, result.strides)};
  const bool fits = arrays.rows.along.extent <= gpu.tuning().largest_sort_team * gpu.tuning().tile_items;
  Schedule schedule = {.method = fits ? "merge sort in shared memory" : "radix sort"};
  for (const RowArrays& slab : slabs_of(arrays)) (fits ? add_merge_sort : add_radix_sort)(schedule, sort, slab);
  return schedule;
}

}  // namespace thor::cuda
