#pragma once

#include "kernel.cuh"
#include "tiles.h"

namespace thor {

/// Consecutive elements that move in one access.
template <typename T, int kLanes>
struct alignas(sizeof(T) * kLanes) Packet {
  T at[kLanes];
};

__device__ __forceinline__ u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

/// In assembly, because the compiler splits a plain store whose address is swizzled.
template <typename T, int kLanes>
__device__ __forceinline__ void store_shared(Packet<T, kLanes>* target, const Packet<T, kLanes>& packet) {
  if constexpr (sizeof packet < 8) {
    *target = packet;
  } else {
    u32 words[4];
    memcpy(words, &packet, sizeof packet);
    if constexpr (sizeof packet == 8) {
      asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(shared_address(target)), "r"(words[0]), "r"(words[1])
                   : "memory");
    } else {
      asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(target)), "r"(words[0]),
                   "r"(words[1]), "r"(words[2]), "r"(words[3])
                   : "memory");
    }
  }
}

/// An operand's tile in shared memory: `kLines` rows of the left operand or columns of the right, each with `kDepth`
/// terms. It keeps the orientation that the operand has in global memory, so that it can be copied in whole chunks.
/// `Math` permutes the chunks of each row so that its own reads meet no bank conflict.
template <typename Math, int kTileLines, int kTileDepth, bool kIsAlongDepth>
struct SharedTile {
  using Element = typename Math::Element;
  static constexpr int kLines = kTileLines;
  static constexpr int kDepth = kTileDepth;
  static constexpr bool kAlongDepth = kIsAlongDepth;
  static constexpr int kRowLength = kAlongDepth ? kDepth : kLines;
  static constexpr int kRowBytes = kRowLength * sizeof(Element);
  static constexpr int kBytes = kLines * kDepth * sizeof(Element);

  char* memory;

  /// The byte offset of an element. Sizes are powers of two and the swizzle is linear in the bits of the row, so the
  /// place of a sum of coordinates that share no bit is the exclusive or of their places.
  static __device__ __forceinline__ u32 place(u32 line, u32 depth) {
    const u32 row = kAlongDepth ? line : depth;
    const u32 column = kAlongDepth ? depth : line;
    return (row * kRowBytes + column * u32(sizeof(Element))) ^ (Math::swizzle(row, kRowBytes) * kChunkBytes);
  }

  /// The element that lies `line` and `depth` beyond the place `origin`. When they are constants, all but the swizzled
  /// bits fold into the instruction's offset, and an unrolled loop needs a few address registers and no arithmetic.
  template <typename T>
  __device__ __forceinline__ T* at(u32 origin, u32 line, u32 depth) const {
    constexpr u32 kSwizzledBits = 7 * kChunkBytes;
    const u32 step = place(line, depth);
    return reinterpret_cast<T*>(memory + (origin ^ (step & kSwizzledBits)) + (step & ~kSwizzledBits));
  }
};

}  // namespace thor
