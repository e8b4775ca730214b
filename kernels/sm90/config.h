#pragma once

// How the templates are compiled for sm_90. generic/config.h explains each constant.

namespace thor {

constexpr int kSharedBytesPerBlock = 227 << 10;
constexpr int kTileItems = 9;
constexpr int kLargestSortTeam = 1024;  // With 228 KiB, a row of 9,216 elements is sorted in one launch.
constexpr int kRadixItems = 12;

}  // namespace thor
