#pragma once

#include "shared_tile.cuh"

// An operand is `Matrix`, or a struct generated from a fused expression, with these members:
//   kAlongDepth  Whether memory is consecutive along the summed axis, rather than along the rows or columns.
//   kLanes       The consecutive elements of one access. It divides the extent of that axis.
//   kCopied      Whether the elements are in memory as they are, so that `cp.async` can fetch them. If so:
//   data, and void locate(int batch, int line, int depth, bool inside, Location*). If not:
//   void compute(int batch, int line, int depth, bool inside, Element*), which gives zeros unless `inside`.

namespace thor {

/// Where elements are in an operand's `data`. Those that are not `present` are zero.
struct Location {
  i64 offset, present;
};

/// Starts a copy to shared memory, or of zeros unless `inside`.
template <int kBytes>
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool inside) {
  const u32 target = shared_address(shared);
  const int read = inside ? kBytes : 0;
  if constexpr (kBytes == kChunkBytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(global), "r"(read));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(target), "l"(global), "n"(kBytes), "r"(read));
  }
}

/// Closes a group of copies. GPUs before sm_80 are given only computed operands.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

/// Returns when the whole block has arrived, and all but its last `kPending` groups of copies have too.
template <int kPending>
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
  __syncthreads();
}

/// Where a tile starts in its operand, and where the operand ends. What lies beyond is zero.
struct Window {
  int batch;
  int line, line_end;
  int depth, depth_end;
};

/// Fills a `Tile` from an `Operand`, with neighbouring threads at neighbouring addresses.
template <typename Operand, typename Tile, int kThreads>
class TileLoader {
 public:
  /// Starts the copies, or computes the elements into registers. Other work can go on until `finish`.
  __device__ __forceinline__ void start(const Operand& operand, Tile tile, const Window& window) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) fetch(operand, tile, window, turn, held_[turn]);
  }

  __device__ __forceinline__ void finish(Tile tile) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) deposit(tile, turn, held_[turn]);
  }

  /// Both at once, for when there are no registers to spare.
  static __device__ __forceinline__ void load(const Operand& operand, Tile tile, const Window& window) {
    constexpr int kTogether = kTurns <= (Operand::kCopied ? 8 : 4) ? kTurns : 4;
#pragma unroll 1
    for (int first = 0; first < kTurns; first += kTogether) {
      Elements held[kTogether];
#pragma unroll
      for (int turn = 0; turn < kTogether; ++turn) fetch(operand, tile, window, first + turn, held[turn]);
#pragma unroll
      for (int turn = 0; turn < kTogether; ++turn) deposit(tile, first + turn, held[turn]);
    }
  }

 private:
  using Elements = Packet<typename Tile::Element, Operand::kLanes>;
  static constexpr int kTurns = Tile::kBytes / (kThreads * sizeof(Elements));
  static_assert(kTurns * kThreads * sizeof(Elements) == Tile::kBytes, "every thread takes the same number of turns");

  struct Position {
    u32 line, depth;
  };

  static __device__ __forceinline__ Position position_of(u32 access) {
    const u32 row = access * Operand::kLanes / Tile::kRowLength;
    const u32 column = access * Operand::kLanes % Tile::kRowLength;
    return Tile::kAlongDepth ? Position{row, column} : Position{column, row};
  }

  static __device__ __forceinline__ Elements* target(Tile tile, int turn) {
    const Position own = position_of(threadIdx.x);
    const Position step = position_of(turn * kThreads);
    return tile.template at<Elements>(Tile::place(own.line, own.depth), step.line, step.depth);
  }

  static __device__ __forceinline__ void fetch(const Operand& operand, Tile tile, const Window& window, int turn,
                                               Elements& held) {
    const Position own = position_of(threadIdx.x);
    const Position step = position_of(turn * kThreads);
    const int line = window.line + int(own.line) + int(step.line);
    const int depth = window.depth + int(own.depth) + int(step.depth);
    const bool inside = (line < window.line_end) & (depth < window.depth_end);
    if constexpr (Operand::kCopied) {
      Location location;
      operand.locate(window.batch, line, depth, inside, &location);
      const auto* data = static_cast<const typename Tile::Element*>(operand.data);
      copy_async<sizeof(Elements)>(target(tile, turn), data + location.offset, location.present);
    } else {
      operand.compute(window.batch, line, depth, inside, held.at);
    }
  }

  static __device__ __forceinline__ void deposit(Tile tile, int turn, const Elements& held) {
    if constexpr (!Operand::kCopied) store_shared(target(tile, turn), held);
  }

  Elements held_[kTurns];
};

}  // namespace thor
