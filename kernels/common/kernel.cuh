#pragma once

// What every template builds on. NVRTC has no system headers.

/// Makes an entry point of a template: a struct with `kThreads` and `kBlocks` (its launch bounds), `Arguments` (8-byte
/// members, one for each argument of the launch) and `run`.
#define THOR_KERNEL(entry, ...)                                                       \
  namespace thor {                                                                    \
  using Instance = __VA_ARGS__;                                                       \
  extern "C" __global__ void __launch_bounds__(Instance::kThreads, Instance::kBlocks) \
      entry(const Instance::Arguments arguments) {                                    \
    Instance::run(arguments);                                                         \
  }                                                                                   \
  }

namespace thor {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// These are only stored: `widen` them to compute.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct boolean {
  u8 bits;
};

constexpr int kWarpSize = 32;
constexpr u32 kWholeWarp = ~0u;

template <bool kFirst, typename First, typename Second>
struct Choice {
  using Type = Second;
};
template <typename First, typename Second>
struct Choice<true, First, Second> {
  using Type = First;
};
template <bool kFirst, typename First, typename Second>
using Either = typename Choice<kFirst, First, Second>::Type;

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

template <typename T>
__device__ inline T widen(T value) {
  return value;
}
__device__ inline f32 widen(f16 value) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}
__device__ inline f32 widen(bf16 value) { return __uint_as_float(u32{value.bits} << 16); }
__device__ inline bool widen(boolean value) { return value.bits != 0; }

/// What a `T` is computed in.
template <typename T>
using Wide = decltype(widen(T{}));

/// Rounds to the nearest `T`, ties to even.
template <typename T>
__device__ inline T narrow(Wide<T> value) {
  if constexpr (kSame<T, f16>) {
    f16 result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
    return result;
  } else if constexpr (kSame<T, bf16>) {
    // In integers, since the instruction for this needs sm_80.
    const u32 bits = __float_as_uint(value);
    return {static_cast<u16>(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  } else {
    return value;
  }
}

/// The shared memory whose size the launch gives.
template <typename T>
__device__ inline T* dynamic_shared() {
  extern __shared__ __align__(128) u8 dynamic_shared_bytes[];
  return reinterpret_cast<T*>(dynamic_shared_bytes);
}

}  // namespace thor
