#pragma once

#include <cmath>
#include <cstdint>

namespace thor {

/// These take a positive `divisor`.
constexpr int64_t floor_div(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }
constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return -floor_div(-value, divisor); }
constexpr int64_t round_up(int64_t value, int64_t divisor) { return ceil_div(value, divisor) * divisor; }

/// The nearest integer to a count that was estimated in floating point, and may be too large for one.
inline int64_t saturated(double count) { return std::llround(std::fmin(count, 0x1p62)); }

/// Mixes `value` into a hash-table key.
constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9E3779B97F4A7C15ULL;
  return (mixed ^ (mixed >> 29)) + 1;
}

}  // namespace thor
