#pragma once

#include <vector>

#include "cpu/isa.h"
#include "kernel/builder.h"

namespace thor::cpu {

using kernel::Value;

/// The sums that stay in registers: `rows` of `vectors` vectors.
struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  int lanes = 1;

  int width() const { return vectors * lanes; }
  /// The share of the processor's multipliers that it keeps busy.
  double efficiency() const;
};

/// The tiles that fit the registers of `isa`, widest first.
std::vector<RegisterTile> register_tiles(Isa isa, DType dtype);

/// Element `k` of line `i` is `buffer[offset + i * line_pitch + k * depth_pitch]`.
struct Matrix {
  Value buffer;
  Value offset;
  Value line_pitch;
  Value depth_pitch;
};

/// What lies `distance` elements beyond each load of the right operand is fetched to the cache of that `level`.
struct Prefetch {
  Value distance;  ///< Absent for none.
  int level = 1;
};

/// Each step also fetches one element of the right operand's buffer to the second-level cache.
struct Lookout {
  Value first;  ///< Absent for none.
  Value step;
};

struct TileProduct {
  Matrix left;      ///< Its elements are broadcast, a line for each row of the tile.
  Value last_line;  ///< Rows beyond it repeat it.
  Matrix right;     ///< Its lines are the tile's lanes, and so lie side by side.
  Value mask;       ///< If present, the lines of `right` that exist, for a tile of one vector.
  Prefetch prefetch;
  Value depth;
  Lookout lookout;
  bool in_pairs = false;  ///< Each element is two bfloat16.
};

/// The innermost loop of every contraction. Gives the tile's vectors, row by row.
std::vector<Value> multiply_tile(kernel::Builder& builder, RegisterTile tile, const TileProduct& product);

}  // namespace thor::cpu
