#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cpu/sort/word_sort.h"

namespace thor::cpu {

/// `WordSort` from bitonic networks. Each width is compiled in a file of its own, for its own instructions.
template <typename Word, int kBits>
class Network {
  using Vector [[gnu::vector_size(kBits / 8)]] = Word;
  static constexpr int kLanes = kBits / 8 / sizeof(Word);
  static constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>();
  static constexpr int kBlockVectors = 8;  // These stay in registers.
  static constexpr int kBlock = kBlockVectors * kLanes;
  static constexpr Word kLargest = ~Word{0};

  [[gnu::always_inline]] static Vector least(Vector a, Vector b) { return a < b ? a : b; }
  [[gnu::always_inline]] static Vector greatest(Vector a, Vector b) { return a < b ? b : a; }

  template <int kMask, int... kLane>
  [[gnu::always_inline]] static Vector partners(Vector vector, std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(vector, vector, (kLane ^ kMask)...);
  }

  /// Puts each pair of lanes `k` and `k ^ kMask` in order.
  template <int kMask, int... kLane>
  [[gnu::always_inline]] static Vector order_pairs(Vector vector, std::integer_sequence<int, kLane...> lanes) {
    const Vector other = partners<kMask>(vector, lanes);
    return __builtin_shufflevector(least(vector, other), greatest(vector, other),
                                   (kLane < (kLane ^ kMask) ? kLane : kLane + kLanes)...);
  }

  /// Sorts each group of `kSize` lanes, which must be bitonic.
  template <int kSize>
  [[gnu::always_inline]] static Vector settle_lanes(Vector vector) {
    if constexpr (kSize > 1) vector = settle_lanes<kSize / 2>(order_pairs<kSize / 2>(vector, kEachLane));
    return vector;
  }

  template <int kSize>
  [[gnu::always_inline]] static Vector sort_lanes(Vector vector) {
    if constexpr (kSize > 1)
      vector = settle_lanes<kSize / 2>(order_pairs<kSize - 1>(sort_lanes<kSize / 2>(vector), kEachLane));
    return vector;
  }

  /// Sorts `kCount` vectors that are bitonic.
  template <int kCount>
  [[gnu::always_inline]] static void settle(Vector* vectors) {
    if constexpr (kCount == 1) {
      vectors[0] = settle_lanes<kLanes>(vectors[0]);
    } else {
      halve<kCount / 2>(vectors, vectors + kCount / 2);
    }
  }

  /// Sorts the two halves of a bitonic sequence.
  template <int kCount>
  [[gnu::always_inline]] static void halve(Vector* low, Vector* high) {
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) {
      const Vector lesser = least(low[k], high[k]);
      high[k] = greatest(low[k], high[k]);
      low[k] = lesser;
    }
    settle<kCount>(low);
    settle<kCount>(high);
  }

  /// Merges two sorted runs of `kCount` vectors. With one reversed, they are bitonic.
  template <int kCount>
  [[gnu::always_inline]] static void merge_vectors(Vector* low, Vector* high) {
#pragma GCC unroll 8
    for (int k = 0; k < (kCount + 1) / 2; ++k) {
      const Vector first = partners<kLanes - 1>(low[k], kEachLane);
      low[k] = partners<kLanes - 1>(low[kCount - 1 - k], kEachLane);
      low[kCount - 1 - k] = first;
    }
    halve<kCount>(low, high);
  }

  template <int kCount>
  [[gnu::always_inline]] static void sort_vectors(Vector* vectors) {
    if constexpr (kCount == 1) {
      vectors[0] = sort_lanes<kLanes>(vectors[0]);
    } else {
      sort_vectors<kCount / 2>(vectors);
      sort_vectors<kCount / 2>(vectors + kCount / 2);
      merge_vectors<kCount / 2>(vectors, vectors + kCount / 2);
    }
  }

  /// Takes up to `count` words, and fills up with the largest word.
  template <int kCount>
  [[gnu::always_inline]] static void load(Vector* vectors, const Word* words, int64_t count) {
    std::array<Word, kCount * kLanes> padded;
    if (count < kCount * kLanes) [[unlikely]] {
      padded.fill(kLargest);
      std::memcpy(padded.data(), words, count * sizeof(Word));
      words = padded.data();
    }
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) std::memcpy(&vectors[k], words + k * kLanes, sizeof(Vector));
  }

  template <int kCount>
  [[gnu::always_inline]] static void store(const Vector* vectors, Word* words, int64_t count) {
    std::array<Word, kCount * kLanes> padded;
    Word* const whole = count < kCount * kLanes ? padded.data() : words;
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) std::memcpy(whole + k * kLanes, &vectors[k], sizeof(Vector));
    if (whole != words) [[unlikely]]
      std::memcpy(words, whole, count * sizeof(Word));
  }

  /// With the smallest network that holds `count` words.
  template <int kCount>
  static void sort_block(const Word* words, Word* result, int64_t count) {
    if constexpr (kCount > 1)
      if (count <= kCount / 2 * kLanes) return sort_block<kCount / 2>(words, result, count);
    Vector vectors[kCount];
    load<kCount>(vectors, words, count);
    sort_vectors<kCount>(vectors);
    store<kCount>(vectors, result, count);
  }

  /// Holds back the greater half of each merge, and refills from the run whose next word is less.
  static void merge(const Word* left, const Word* left_end, const Word* right, const Word* right_end, Word* result,
                    int64_t count) {
    constexpr int kCount = kBlockVectors / 2;
    constexpr int64_t kStep = kCount * kLanes;
    Vector low[kCount];
    Vector high[kCount];
    load<kCount>(high, left, left_end - left);
    left += std::min(kStep, left_end - left);
    for (bool takes_left = false; count > 0; count -= kStep, result += kStep) {
      // By arithmetic, since a branch would be mispredicted half the time.
      const Word* const next = right + (left - right) * takes_left;
      const int64_t taken = std::min(kStep, right_end + (left_end - right_end) * takes_left - next);
      load<kCount>(low, next, taken);
      left += taken * takes_left;
      right += taken * !takes_left;
      takes_left = left < left_end && (right == right_end || *left < *right);
      merge_vectors<kCount>(low, high);
      store<kCount>(low, result, count);
    }
  }

  /// Depth first, so that the early merges stay in cache.
  [[gnu::noinline]] static void sort(Word* words, Word* spare, int64_t count, bool into_spare) {
    Word* const result = into_spare ? spare : words;
    if (count <= kBlock) return sort_block<kBlockVectors>(words, result, count);
    const int64_t half = (count + kBlock) / (2 * kBlock) * kBlock;
    sort(words, spare, half, !into_spare);
    sort(words + half, spare + half, count - half, !into_spare);
    const Word* const runs = into_spare ? words : spare;
    merge(runs, runs + half, runs + half, runs + count, result, count);
  }

  static bool encode(Word* words, int64_t count, int bits, SortOrder order) {
    const Word sign = Word{1} << (bits - 1);
    const auto largest = static_cast<Word>(order.largest);
    Vector lost = {};
    for (Word* at = words; at < words + count; at += kLanes) {
      Vector vector;
      std::memcpy(&vector, at, sizeof vector);
      if (largest != 0) {
        const Vector magnitude = vector & (sign - 1);
        const Vector of_number = vector < sign ? vector + sign : sign - magnitude;
        lost = magnitude > largest ? vector : lost;
        lost = vector == sign ? vector : lost;
        vector = magnitude > largest ? Vector{} + (sign | (sign - 1)) : of_number;
      }
      vector ^= static_cast<Word>(order.flip);
      std::memcpy(at, &vector, sizeof vector);
    }
    Word any = 0;
    for (int lane = 0; lane < kLanes; ++lane) any |= lost[lane];
    return any != 0;
  }

  static void decode(Word* words, int64_t count, int bits, SortOrder order) {
    const Word sign = Word{1} << (bits - 1);
    for (Word* at = words; at < words + count; at += kLanes) {
      Vector vector;
      std::memcpy(&vector, at, sizeof vector);
      vector ^= static_cast<Word>(order.flip);
      if (order.largest != 0) vector = vector < sign ? (sign - vector) | sign : vector - sign;
      std::memcpy(at, &vector, sizeof vector);
    }
  }

 public:
  static constexpr WordSort<Word> kTable = {encode, decode, sort, merge};
};

}  // namespace thor::cpu
