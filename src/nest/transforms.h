#pragma once

#include <vector>

#include "nest/nest.h"

namespace thor::kernel {

/// Extents up to this are compiled in, and their loops written out.
inline constexpr Dim kShortExtent = 4;

/// Splits loops so that divisions of their counters vanish.
///   before:  rows i < 12: b1[i] = b0[i / 4 + 3 * (i % 4)]
///   after:   rows i < 3, j < 4: b1[4 * i + j] = b0[i + 3 * j]
Nest split_divided_loops(Nest nest);

/// Joins neighbouring loops that every access walks as one.
///   before:  rows i < 3, j < 4: b1[4 * i + j] = b0[4 * i + j]
///   after:   rows i < 12: b1[i] = b0[i]
Nest merge_loops(Nest nest);

/// Cuts row loops where a concatenation or an update changes piece, so that no iteration selects. Pieces of equal
/// extent share a nest, and so their loads. Stores of what a buffer already holds are dropped.
///   before:  rows i < 7: b2[i] = i < 3 ? b0[i] : b1[i - 3]
///   after:   rows i < 3: b2[i] = b0[i];  rows i < 4: b2[i + 3] = b1[i]
std::vector<Nest> cut_into_sections(Nest nest);

/// Writes out short reductions, and short loops that are innermost or repeat work, then merges loops again.
/// Reductions nested in another are written out up to `longest_nested` terms. Schedules call this.
///   before:  rows i < 100: b1[i] = sum j < 2 of b0[2 * i + j]
///   after:   rows i < 100: b1[i] = b0[2 * i] + b0[2 * i + 1]
Nest unroll_short_loops(Nest nest, Dim longest_nested);

}  // namespace thor::kernel
