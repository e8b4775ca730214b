#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "cpu/thread_pool.h"
#include "support/arithmetic.h"

// Stable sorts of entries by their unsigned `key`. Each takes `spare` room for as many entries, and leaves the result
// in `entries`.

namespace thor::cpu {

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

template <typename Entry>
class RadixSort {
 public:
  static void on_this_thread(Entry* entries, Entry* spare, int64_t count) {
    if (count <= kLongestRanked) return by_rank(entries, spare, count);
    const KeyRange range = range_of(entries, count);
    if (range.bits() == 0) return;
    // A pass over the low digits pays for its counters, and for a place in the cache, however few keys they tell apart.
    const int digit_bits = std::min(kDigitBits, log2(count) + 1);
    const auto passes = static_cast<int>(ceil_div(range.bits(), digit_bits));
    if (passes == 1 || (passes <= kMostPasses && count * sizeof(Entry) <= kCachedBytes))
      return from_lowest_digit(entries, spare, count, range, passes);
    from_highest_digit(entries, spare, count, range);
  }

  /// Splits the entries by their highest digit, in chunks, and then sorts the buckets side by side.
  static void on_the_pool(Entry* entries, Entry* spare, int64_t count) {
    const int threads = ThreadPool::get().threads();
    const int64_t chunks = std::min<int64_t>(count / kShortestChunk, 2 * threads);
    if (threads == 1 || chunks < 2) return on_this_thread(entries, spare, count);
    const auto chunk = [&](int64_t k) {
      return std::span(entries + count * k / chunks, entries + count * (k + 1) / chunks);
    };

    std::vector<KeyRange> ranges(chunks);
    for_each_task(chunks, [&](int64_t k, int) { ranges[k] = range_of(chunk(k).data(), std::ssize(chunk(k))); });
    KeyRange range;
    for (const KeyRange& part : ranges) range = {std::min(range.low, part.low), std::max(range.high, part.high)};
    if (range.bits() == 0) return;

    const Digit digit = highest_digit(range, kDigitBits);
    std::vector<Counters> places(chunks);
    for_each_task(chunks, [&](int64_t k, int) { tally(chunk(k), digit, places[k]); });
    std::vector<int64_t> starts(digit.values() + 1);
    for (int value = 0; value < digit.values(); ++value) {
      starts[value + 1] = starts[value];
      for (Counters& place : places) starts[value + 1] += std::exchange(place[value], starts[value + 1]);
    }
    for_each_task(chunks, [&](int64_t k, int) { distribute(chunk(k), digit, places[k], spare); });

    // A bucket that would keep one thread busy while the others wait is split again.
    const int64_t most_for_one = std::max(count / (2 * threads), 2 * kShortestChunk);
    for_each_task(digit.values(), [&](int64_t value, int) {
      const int64_t start = starts[value];
      const int64_t size = starts[value + 1] - start;
      std::copy_n(spare + start, size, entries + start);
      if (size <= most_for_one) on_this_thread(entries + start, spare + start, size);
    });
    for (int value = 0; value < digit.values(); ++value) {
      const int64_t size = starts[value + 1] - starts[value];
      if (size > most_for_one) on_the_pool(entries + starts[value], spare + starts[value], size);
    }
  }

 private:
  using Key = decltype(Entry::key);

  static constexpr int kDigitBits = 11;
  static constexpr int kMostPasses = 4;
  static constexpr int64_t kLongestRanked = 32;
  static constexpr int64_t kShortestChunk = 16 << 10;
  static constexpr size_t kCachedBytes = 512 << 10;
  using Counters = std::array<int64_t, 1 << kDigitBits>;

  static int log2(int64_t count) { return std::bit_width(static_cast<uint64_t>(count)) - 1; }

  struct KeyRange {
    Key low = ~Key{0};
    Key high = 0;
    int bits() const { return std::bit_width(high - low); }
  };

  /// Some bits of a key's distance from the lowest key.
  struct Digit {
    Key low;
    int shift;
    int bits;
    int values() const { return 1 << bits; }
    Key operator()(const Entry& entry) const { return (entry.key - low) >> shift & (values() - 1); }
  };

  static Digit highest_digit(KeyRange range, int most_bits) {
    const int bits = std::min(most_bits, range.bits());
    return {range.low, range.bits() - bits, bits};
  }

  static KeyRange range_of(const Entry* entries, int64_t count) {
    KeyRange range;
    for (const Entry& entry : std::span(entries, count))
      range = {std::min(range.low, entry.key), std::max(range.high, entry.key)};
    return range;
  }

  static void tally(std::span<const Entry> entries, Digit digit, Counters& counts) {
    std::fill_n(counts.begin(), digit.values(), 0);
    for (const Entry& entry : entries) ++counts[digit(entry)];
  }

  static void distribute(std::span<const Entry> entries, Digit digit, Counters& places, Entry* target) {
    for (const Entry& entry : entries) target[places[digit(entry)]++] = entry;
  }

  /// Sorts by one digit into `target`, and leaves in `ends` where each value's bucket ends.
  static void by_digit(std::span<const Entry> entries, Digit digit, Counters& ends, Entry* target) {
    tally(entries, digit, ends);
    int64_t start = 0;
    for (int value = 0; value < digit.values(); ++value) start += std::exchange(ends[value], start);
    distribute(entries, digit, ends, target);
  }

  /// Counts the entries that belong before each. That is quadratic, but has no branch on a key to mispredict.
  static void by_rank(Entry* entries, Entry* spare, int64_t count) {
    if (count < 2) return;
    std::array<uint8_t, kLongestRanked> ranks{};
    for (int64_t later = 0; later < count; ++later) {
      spare[later] = entries[later];
      int rank = 0;
      for (int64_t earlier = 0; earlier < later; ++earlier) {
        const bool stays_ahead = entries[earlier].key <= entries[later].key;
        rank += stays_ahead;
        ranks[earlier] += !stays_ahead;
      }
      ranks[later] = rank;
    }
    for (int64_t k = 0; k < count; ++k) entries[ranks[k]] = spare[k];
  }

  static void from_lowest_digit(Entry* entries, Entry* spare, int64_t count, KeyRange range, int passes) {
    const auto bits = static_cast<int>(ceil_div(range.bits(), passes));
    Counters ends;
    for (int pass = 0; pass < passes; ++pass) {
      by_digit(std::span(entries, count), {range.low, pass * bits, bits}, ends, spare);
      std::swap(entries, spare);
    }
    if (passes % 2 == 1) std::copy_n(entries, count, spare);
  }

  static void from_highest_digit(Entry* entries, Entry* spare, int64_t count, KeyRange range) {
    const Digit digit = highest_digit(range, std::clamp(log2(count) - 1, 5, kDigitBits));
    Counters ends;  // Each level takes five bits or more, so the stack holds thirteen of these at most.
    by_digit(std::span(entries, count), digit, ends, spare);
    std::copy_n(spare, count, entries);
    int64_t start = 0;
    for (const int64_t end : std::span(ends).first(digit.values())) {
      if (end - start > 1) on_this_thread(entries + start, spare + start, end - start);
      start = end;
    }
  }
};

}  // namespace thor::cpu
