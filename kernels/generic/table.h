#pragma once

#include "../common/tuning.h"
#include "config.h"

namespace thor {

/// For a GPU with no backend.
constexpr Tuning kTuning = {
    .shared_bytes_per_block = kSharedBytesPerBlock,
    .tile_items = kTileItems,
    .largest_sort_team = kLargestSortTeam,
    .radix_items = kRadixItems,
};

}  // namespace thor
