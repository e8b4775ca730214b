#pragma once

#include "../common/tuning.h"
#include "config.h"

namespace thor {

/// Ada: RTX 40, L4 and L40. The RTX 4090 moves 1 TB/s and adds 41 T float32 a second.
constexpr Tuning kTuning = {
    .multiprocessors = 128,
    .threads_per_multiprocessor = 1536,
    .shared_bytes_per_block = kSharedBytesPerBlock,
    .cache_bytes = 48 << 20,
    .launch_bytes = 4e6,
    .bytes_per_addition = 0.05,
    .enough_threads = 128 << 10,
    .tile_items = kTileItems,
    .largest_sort_team = kLargestSortTeam,
    .radix_items = kRadixItems,
};

}  // namespace thor
