#pragma once

// How the templates are compiled for sm_120. generic/config.h explains each constant.

namespace thor {

constexpr int kSharedBytesPerBlock = 99 << 10;
constexpr int kTileItems = 9;
constexpr int kLargestSortTeam = 512;  // Two such blocks share the 100 KiB of a multiprocessor.
constexpr int kRadixItems = 8;

}  // namespace thor
