#pragma once

#include "ir/shape.h"

namespace thor {

/// What the planner knows of a target. None of it depends on the number of threads, so neither do the results' bits.
struct CostModel {
  // Costs are in bytes of memory traffic.
  double launch_bytes = 0;        ///< Of starting a kernel.
  double bytes_per_addition = 0;  ///< Of arithmetic, for each unit of `OpInfo::cost`.
  /// Whether a value that is the same along the innermost loop costs next to nothing.
  bool hoists_invariants = false;

  /// Rows that keep the machine busy, when each is contiguous in memory.
  Dim enough_rows = 0;
  /// Likewise when each row is strided, and neighbouring rows are contiguous.
  Dim enough_columns = 0;
  /// A contiguous row up to this long needs no splitting, however few rows there are.
  Dim longest_serial_row = 0;
  /// Likewise for a strided row.
  Dim longest_serial_column = 0;
  /// A strided row longer than this loses too much locality, unless all the columns together fit in `cache_bytes`.
  Dim longest_cached_column = 0;
  Dim cache_bytes = 0;
  /// Shorter rows come from memory at full speed only if they are read in the order in which they lie.
  Dim long_row_bytes = 0;

  /// When a reduction is split, the elements that each piece should cover, and the fewest in a piece of a column.
  Dim chunk_elements = 0;
  Dim shortest_column_chunk = 0;

  /// A contraction evaluates an operand once for this many rows or columns of the other; zero if once in all.
  Dim contraction_tile = 0;
  /// Attention is one kernel if its keys and values have at most this many features.
  Dim widest_attention_head = 0;
  /// Whether a vector times the rows of a matrix in memory is quicker as a contraction than as a sum down its columns.
  bool streams_matrix_rows = false;
  /// Whether one thread is too slow to apply a scatter's values in order, so that they are first sorted by index.
  bool sorts_to_scatter = false;
};

}  // namespace thor
