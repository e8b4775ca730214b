#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "machine/kernel.h"

namespace thor::emulator {

template <typename T>
using PerLane = std::array<T, kLanes>;

/// For `for (const int lane : Lanes{mask})`.
struct Lanes {
  LaneMask mask;

  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  int operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes&) const = default;
};

constexpr LaneMask bit_of(int lane) { return LaneMask{1} << lane; }

using WideWord [[gnu::may_alias]] = uint64_t;

/// A lane's value in a register. A type narrower than the register sees its low bits.
template <typename T>
[[gnu::always_inline]] inline T get(const uint32_t* planes, int lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(reinterpret_cast<const WideWord*>(planes + kLanes)[lane]);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(planes[lane]);
  } else {
    return static_cast<T>(planes[lane]);
  }
}

/// A type narrower than a word is extended by its own sign.
template <typename T>
[[gnu::always_inline]] inline void put(uint32_t* planes, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    reinterpret_cast<WideWord*>(planes + kLanes)[lane] = std::bit_cast<uint64_t>(value);
  } else if constexpr (sizeof(T) == 4) {
    planes[lane] = std::bit_cast<uint32_t>(value);
  } else {
    planes[lane] = static_cast<uint32_t>(int32_t{value});
  }
}

/// Copies a register's values for the lanes of `mask`.
void blend_wide(uint32_t* destination, const uint32_t* source, LaneMask mask);
void blend(uint32_t* destination, const uint32_t* source, LaneMask mask);
/// The lanes in which a predicate holds.
LaneMask true_lanes(const uint32_t* predicate);

}  // namespace thor::emulator
