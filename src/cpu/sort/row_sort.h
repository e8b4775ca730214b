#pragma once

#include <algorithm>
#include <bit>
#include <mutex>
#include <ranges>

#include "cpu/sort/word_sort.h"
#include "cpu/thread_pool.h"
#include "support/arithmetic.h"

namespace thor::cpu {

/// A row this long is shared by the threads of the pool.
inline constexpr int64_t kShortestSharedRow = 64 << 10;

/// Calls `body(task, thread)` for each task, on the pool.
template <typename Body>
void for_each_task(int64_t tasks, const Body& body) {
  struct Loop final : Work {
    explicit Loop(const Body& body) : body(body) {}
    void run(int64_t begin, int64_t end, int thread) const noexcept override {
      for (int64_t task = begin; task < end; ++task) body(task, thread);
    }
    const Body& body;
  };
  ThreadPool::get().run(tasks, Loop(body));
}

/// Calls `step(begin, end)` for the parts of a row.
template <typename Step>
void in_chunks(int64_t count, const Step& step) {
  constexpr int64_t kChunk = 16 << 10;
  if (count < kShortestSharedRow) return step(0, count);
  for_each_task(ceil_div(count, kChunk),
                [&](int64_t chunk, int) { step(chunk * kChunk, std::min(count, (chunk + 1) * kChunk)); });
}

/// Merges the two halves of `runs`. Each chunk of the result finds by binary search where it begins in both.
template <typename Word>
void merge_in_chunks(const WordSort<Word>& routines, const Word* runs, int64_t half, int64_t count, Word* result) {
  in_chunks(count, [&](int64_t begin, int64_t end) {
    const auto choices = std::views::iota(std::max<int64_t>(0, begin - (count - half)), std::min(begin, half));
    const auto too_few = [&](int64_t left) { return runs[left] < runs[half + begin - left - 1]; };
    const int64_t left = *std::ranges::partition_point(choices, too_few);
    routines.merge(runs + left, runs + half, runs + half + begin - left, runs + count, result + begin, end - begin);
  });
}

/// On the pool if there are many: each thread sorts a part, and then all share each merge.
template <typename Word>
void sort_words(const WordSort<Word>& routines, Word* words, Word* spare, int64_t count) {
  if (count < kShortestSharedRow) return routines.sort(words, spare, count, false);
  const int64_t wanted = std::min<int64_t>(ThreadPool::get().threads(), 4 * count / kShortestSharedRow);
  const int rounds = std::bit_width(static_cast<uint64_t>(wanted - 1));
  const int64_t parts = int64_t{1} << rounds;
  const auto start = [&](int64_t part) { return count * part / parts; };
  for_each_task(parts, [&](int64_t part, int) {
    routines.sort(words + start(part), spare + start(part), start(part + 1) - start(part), rounds % 2 == 1);
  });
  if (rounds % 2 == 1) std::swap(words, spare);
  for (int64_t width = 1; width < parts; width *= 2, std::swap(words, spare)) {
    for (int64_t part = 0; part < parts; part += 2 * width) {
      const int64_t first = start(part);
      merge_in_chunks(routines, words + first, start(part + width) - first, start(part + 2 * width) - first,
                      spare + first);
    }
  }
}

/// Orders positions by their keys. A word holds a key above its position, so no two are equal and the sort is stable.
/// Where the two do not fit, it holds the key's leading bits, and each run of ties is sorted again by the rest.
class PositionSort {
 public:
  PositionSort(const WordSort<uint64_t>& routines, const uint64_t* keys, int64_t length)
      : routines_(routines), keys_(keys), position_bits_(std::bit_width(static_cast<uint64_t>(length))) {}

  uint64_t position(uint64_t word) const { return word & ((uint64_t{1} << position_bits_) - 1); }

  /// The words begin as positions, in ascending order.
  void sort(uint64_t* words, uint64_t* spare, int64_t count, int key_bits) const {
    const Range range = key_bits + position_bits_ <= 64 ? Range{0, 1} : range_of(words, count);
    if (range.low == range.high) return;
    const int dropped = std::max<int>(0, std::bit_width(range.high - range.low) + position_bits_ - 64);
    in_chunks(count, [=, self = *this](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at)
        words[at] = (self.key(words[at]) - range.low) >> dropped << self.position_bits_ | self.position(words[at]);
    });
    sort_words(routines_, words, spare, count);
    for (int64_t begin = 0, end = 1; dropped > 0 && begin < count; begin = end++) {
      while (end < count && (words[end] ^ words[begin]) >> position_bits_ == 0) ++end;
      if (end - begin > 1) sort(words + begin, spare + begin, end - begin, key_bits);
    }
  }

 private:
  struct Range {
    uint64_t low = ~uint64_t{0};
    uint64_t high = 0;
    Range with(Range other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
  };

  uint64_t key(uint64_t word) const { return keys_[position(word)]; }

  Range range_of(const uint64_t* words, int64_t count) const {
    Range all;
    std::mutex mutex;
    in_chunks(count, [&](int64_t begin, int64_t end) {
      Range part;
      for (int64_t at = begin; at < end; ++at) part = part.with({key(words[at]), key(words[at])});
      const std::scoped_lock lock(mutex);
      all = all.with(part);
    });
    return all;
  }

  const WordSort<uint64_t>& routines_;
  const uint64_t* keys_;
  int position_bits_;
};

}  // namespace thor::cpu
