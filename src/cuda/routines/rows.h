#pragma once

#include <string>
#include <vector>

#include "cuda/backends/architecture.h"
#include "runtime/strided_rows.h"

// The host's side of kernels/common/rows.cuh and tile.cuh.

namespace thor::cuda {

/// Rows of one array and their places in another.
struct RowArrays {
  Argument source;
  Argument target;
  StridedRows rows;
};

/// The templates take four axes of rows. Any more are walked by the host, with a launch for each position.
std::vector<RowArrays> slabs_of(const RowArrays& arrays);

/// The threads that share a row of a tile, and the tile's size.
struct Tiling {
  int team_size = 1;
  int block_size = 0;
  int pitch = 0;
  bool loads_across = false;
  bool stores_across = false;

  int rows() const { return block_size / team_size; }
  int slots() const { return rows() * pitch; }
};
Tiling tile_rows(const StridedRows& rows, int team_size, int block_size, const Tuning& tuning);

/// How many neighbouring rows a block should take so that its accesses coalesce: one, unless the rows are strided.
int rows_side_by_side(const StridedRows& rows, int most);

/// The least power of two that reaches `wanted`, or else `most`.
int threads_for(Dim wanted, int most);

/// A row cut into about `wanted` pieces, of whole tiles.
struct Pieces {
  Dim count = 1;
  Dim length = 0;
};
Pieces cut_row(Dim length, Dim tile, Dim wanted);

/// A template's `Arguments`, member by member.
class ArgumentList {
 public:
  ArgumentList& add(Argument argument);
  ArgumentList& add(int64_t literal) { return add({Argument::Kind::Literal, literal}); }
  ArgumentList& add(const Tiling& tiling);
  ArgumentList& add(const Pieces& pieces) { return add(pieces.count).add(pieces.length); }
  ArgumentList& source(const RowArrays& arrays);
  ArgumentList& target(const RowArrays& arrays);
  ArgumentList& rows(const RowArrays& arrays);

  const std::vector<Argument>& slots() const { return slots_; }

 private:
  ArgumentList& operand(Argument data, Dim start, const StridedRows& rows, Dim StridedRows::Axis::* stride);

  std::vector<Argument> slots_;
};

/// Extends the workspace, and returns the address of the new part.
Argument reserve(Schedule& schedule, Dim bytes);

/// `count` rows of `length`, one after another in both arrays.
StridedRows dense_rows(Dim count, Dim length);

/// The templates' name for a dtype.
std::string template_type(DType dtype);
DType unsigned_like(DType dtype);

}  // namespace thor::cuda
