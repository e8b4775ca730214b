#pragma once

#include "kernel.cuh"

// Rows of arrays with any strides. src/cuda/routines/rows.h fills these structures in.

namespace thor {

constexpr int kRowAxes = 4;

/// Where an array keeps its rows, in elements.
template <typename T>
struct Operand {
  T* data;
  i64 start;
  i64 step;  ///< Along a row.
  i64 strides[kRowAxes];
};

struct Rows {
  i64 count;
  i64 length;
  i64 extents[kRowAxes - 1];  ///< Of the axes that number the rows, fastest first. The last is implied.
};

/// Where a row begins in a kernel's source and in its target.
struct Origin {
  i64 source;
  i64 target;
};

template <typename Source, typename Target>
__device__ inline Origin locate(const Rows& rows, u64 row, const Source& source, const Target& target) {
  Origin origin = {source.start, target.start};
#pragma unroll
  for (int axis = 0; axis < kRowAxes; ++axis) {
    u64 rest = 0;
    if (axis < kRowAxes - 1 && row >= rows.extents[axis]) {  // Most arrays never divide.
      rest = row / rows.extents[axis];
      row -= rest * rows.extents[axis];
    }
    origin.source += row * source.strides[axis];
    origin.target += row * target.strides[axis];
    row = rest;
  }
  return origin;
}

/// How long rows are cut, so that several blocks can share one.
struct Pieces {
  i64 count;
  i64 length;
};

/// The piece that this block takes.
struct Piece {
  u32 group;  ///< Which row, or which group of rows.
  u32 number;
  i64 begin;
  i64 end;

  __device__ Piece(const Pieces& pieces, const Rows& rows)
      : group(blockIdx.x / static_cast<u32>(pieces.count)),
        number(blockIdx.x % static_cast<u32>(pieces.count)),
        begin(number * pieces.length),
        end(min(begin + pieces.length, rows.length)) {}
};

}  // namespace thor
