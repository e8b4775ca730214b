#pragma once

#include "../common/tuning.h"
#include "config.h"

namespace thor {

/// Hopper: H100 and H200. The H100 moves 3.3 TB/s and adds 33 T float32 a second.
constexpr Tuning kTuning = {
    .multiprocessors = 132,
    .threads_per_multiprocessor = 2048,
    .shared_bytes_per_block = kSharedBytesPerBlock,
    .cache_bytes = 50 << 20,
    .launch_bytes = 8e6,
    .bytes_per_addition = 0.1,
    .enough_threads = 132 << 10,
    .tile_items = kTileItems,
    .largest_sort_team = kLargestSortTeam,
    .radix_items = kRadixItems,
};

}  // namespace thor
