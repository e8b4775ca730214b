#pragma once

#include "../common/tuning.h"
#include "config.h"

namespace thor {

/// Blackwell: RTX 50. The RTX 5090 moves 1.8 TB/s and adds 52 T float32 a second.
constexpr Tuning kTuning = {
    .multiprocessors = 170,
    .threads_per_multiprocessor = 1536,
    .shared_bytes_per_block = kSharedBytesPerBlock,
    .cache_bytes = 64 << 20,
    .launch_bytes = 5e6,
    .bytes_per_addition = 0.05,
    .enough_threads = 170 << 10,
    .tile_items = kTileItems,
    .largest_sort_team = kLargestSortTeam,
    .radix_items = kRadixItems,
};

}  // namespace thor
