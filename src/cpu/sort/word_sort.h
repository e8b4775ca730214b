#pragma once

#include <cstdint>

#include "runtime/sort_order.h"

namespace thor::cpu {

/// A merge sort of unsigned words in vector registers, for one instruction set. Its speed does not depend on the data.
template <typename Word>
struct WordSort {
  /// Turns elements of `bits` bits into their keys, and says whether one of them, a NaN or -0.0, cannot be had back.
  /// This and `decode` run on to the next multiple of 64 bytes.
  bool (*encode)(Word* words, int64_t count, int bits, SortOrder order);
  void (*decode)(Word* words, int64_t count, int bits, SortOrder order);

  /// `spare` is room for as many words. The result is there if `into_spare`, and otherwise in `words`.
  void (*sort)(Word* words, Word* spare, int64_t count, bool into_spare);
  /// Writes the least `count` words of two sorted runs.
  void (*merge)(const Word* left, const Word* left_end, const Word* right, const Word* right_end, Word* result,
                int64_t count);
};

struct WordSorts {
  WordSort<uint32_t> narrow;
  WordSort<uint64_t> wide;
};

/// For vectors of this many bits. On x86-64, each needs its level; elsewhere, all three run anywhere.
extern const WordSorts kWordSorts128;
extern const WordSorts kWordSorts256;
extern const WordSorts kWordSorts512;

}  // namespace thor::cpu
