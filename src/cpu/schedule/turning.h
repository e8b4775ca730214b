#pragma once

#include <optional>
#include <vector>

#include "cpu/isa.h"
#include "nest/nest.h"

namespace thor::cpu {

/// Strides up to this are read and written as whole vectors, and rearranged by shuffles.
inline constexpr Dim kLongestShuffledStride = 4;

/// Whether elements `stride` apart are the fields of records that each fit a word, and so need only shifts.
inline bool records_fit_words(DType dtype, Dim stride) {
  return is_integer(dtype) && stride > 1 && stride * size_of(dtype) <= 4;
}

/// Accesses that stride across the vector row, but together cover a run of elements for each of its iterations: the
/// fields of a record, a short row, or a column of a transposed matrix. In place of gathers and scatters, a block of
/// runs is transposed in scratch memory, where each element of the run becomes a contiguous *column*.
struct Turn {
  kernel::Memory memory;
  DType dtype = DType::I64;
  bool is_store = false;
  std::vector<kernel::Index> accesses;
  kernel::Index start;  ///< Of the run.
  Dim width = 1;
  std::optional<kernel::LoopId> line;  ///< An inner loop with a run for each iteration.
  Dim lines = 1;
  Dim continuation = 0;     ///< If not zero, the run goes on along `Turning::down` with this stride.
  bool spans_tile = false;  ///< One turn serves every iteration of `Turning::down` in a task.

  int strip = 2;           ///< The columns that are transposed at once, in registers.
  bool is_masked = false;  ///< The run is shorter than that.

  /// The elements of the run over `height` iterations of `Turning::down`.
  Dim length(Dim height) const { return width + std::abs(continuation) * (height - 1); }
};

/// What a nest turns if one of its rows takes the lanes.
struct Turning {
  std::vector<Turn> turns;
  std::optional<kernel::LoopId> down;  ///< The other row that a task covers, if some turn spans it.
  Dim height = 1;                      ///< The iterations of `down` in a task.
  Dim least_height = 1;                ///< A shorter last tile joins the one before.
  Dim block = 1;                       ///< The iterations of the vector row that are turned at once.
  double cost = 0;                     ///< In instructions, for each vector of rows.

  const Turn* find(const kernel::Memory& memory, const kernel::Index& index, bool is_store) const;
};

Turning plan_turning(const kernel::Nest& nest, kernel::LoopId vector_row, Isa isa, int lanes);

}  // namespace thor::cpu
