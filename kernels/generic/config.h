#pragma once

// How the templates are compiled for a GPU with no backend. Every block fits in 48 KiB of shared memory.

namespace thor {

/// The most that a block may have. It sizes the tiles of GEMM and attention.
constexpr int kSharedBytesPerBlock = 48 << 10;
/// The consecutive elements of a row that a thread holds. An odd number keeps threads in different banks.
constexpr int kTileItems = 9;
/// The most threads that sort one row in shared memory. Longer rows take the radix sort.
constexpr int kLargestSortTeam = 256;
/// The elements that a thread ranks at a time in the radix sort.
constexpr int kRadixItems = 8;

}  // namespace thor
