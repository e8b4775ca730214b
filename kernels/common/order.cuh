#pragma once

#include "kernel.cuh"

namespace thor {

/// Turns the bits of an element into an unsigned key of the same width that sorts as the element should. Its members
/// are arguments, so one kernel serves every dtype of a width, in both directions. See src/runtime/sort_order.h.
struct Order {
  u64 largest;  ///< The bits of the largest float that is not NaN, or zero for integers.
  u64 flip;

  template <typename Bits>
  using Key = Either<sizeof(Bits) == 8, u64, u32>;

  template <typename Bits>
  __device__ Key<Bits> key(Bits bits) const {
    using K = Key<Bits>;
    constexpr K kSign = K{1} << (8 * sizeof(Bits) - 1);
    const K magnitude = bits & (kSign - 1);
    const K of_number = bits & kSign ? kSign - magnitude : bits | kSign;
    const K of_float = magnitude > static_cast<K>(largest) ? kSign | (kSign - 1) : of_number;
    return (static_cast<K>(largest) != 0 ? of_float : bits) ^ static_cast<K>(flip);
  }
};

}  // namespace thor
