#pragma once

// How scans and sorts are compiled for sm_89. generic/config.h explains each constant.

namespace thor {

constexpr int kTileItems = 9;
constexpr int kLargestSortTeam = 512;  // Two such blocks share the 100 KiB of a multiprocessor.
constexpr int kRadixItems = 8;

}  // namespace thor
