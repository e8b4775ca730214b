#include "cpu/sort/sort.h"

#include <atomic>
#include <limits>
#include <memory>
#include <type_traits>

#include "cpu/sort/radix.h"
#include "runtime/device.h"
#include "runtime/sort_order.h"
#include "runtime/strided_rows.h"

namespace thor::cpu {
namespace {

constexpr Dim kShortestSharedRow = 64 << 10;
constexpr Dim kElementsInTask = 4 << 10;
constexpr Dim kSpacing = 4096;  // Between the threads' parts of the workspace, in bytes.

template <typename Key>
struct Element {
  Key key;
};

template <typename Key>
struct Placed {
  Key key;
  Key position;
};

/// Sorts the keys of elements with the width of `Bits`, alone or with their positions.
template <typename Bits, typename Entry>
class Sort final : public Function {
 public:
  Sort(StridedRows rows, SortOrder order) : rows_(std::move(rows)), largest_(order.largest), flip_(order.flip) {}

  /// The parameters are the source, the result, the workspace, and the bytes of that for each thread.
  void launch(const Launch& launch, std::span<const uint64_t> parameters, StreamHandle /*stream*/) const override {
    const Dim count = rows_.count();
    const auto row = [&](Dim number, int thread) {
      return locate(number, reinterpret_cast<const Bits*>(parameters[0]), reinterpret_cast<Result*>(parameters[1]),
                    reinterpret_cast<Entry*>(parameters[2] + thread * parameters[3]));
    };
    if (length() >= kShortestSharedRow) {
      for (Dim number = 0; number < count; ++number) sort_on_the_pool(row(number, 0));
      return;
    }
    const Dim rows_in_task = ceil_div(count, launch.tasks);
    for_each_task(launch.tasks, [&](int64_t task, int thread) {
      for (Dim number = task * rows_in_task; number < std::min(count, (task + 1) * rows_in_task); ++number)
        sort_on_this_thread(row(number, thread));
    });
  }

 private:
  using Key = decltype(Entry::key);
  static constexpr bool kGivesPositions = std::is_same_v<Entry, Placed<Key>>;
  using Result = std::conditional_t<kGivesPositions, int64_t, Bits>;
  static constexpr Bits kNanKey = std::numeric_limits<Bits>::max();
  static constexpr Bits kSign = kNanKey / 2 + 1;  // It is also the key of both zeros.

  struct Row {
    const Bits* source;
    Result* result;
    Entry* entries;  ///< Room for the row twice over.
  };

  Dim length() const { return rows_.along.extent; }

  Row locate(Dim number, const Bits* source, Result* result, Entry* entries) const {
    for (const StridedRows::Axis& axis : rows_.across) {
      source += number % axis.extent * axis.source_stride;
      result += number % axis.extent * axis.target_stride;
      number /= axis.extent;
    }
    return {source, result, entries};
  }

  void sort_on_this_thread(const Row& row) const {
    const bool loses_bits = encode(row, 0, length());
    RadixSort<Entry>::on_this_thread(row.entries, row.entries + length(), length());
    decode(row, 0, length());
    if (loses_bits) restore(row);
  }

  void sort_on_the_pool(const Row& row) const {
    const auto in_chunks = [&](const auto& step) {
      for_each_task(ceil_div(length(), kElementsInTask), [&](int64_t task, int) {
        step(task * kElementsInTask, std::min(length(), (task + 1) * kElementsInTask));
      });
    };
    std::atomic<bool> loses_bits = false;
    in_chunks([&](Dim begin, Dim end) {
      if (encode(row, begin, end)) loses_bits = true;
    });
    RadixSort<Entry>::on_the_pool(row.entries, row.entries + length(), length());
    in_chunks([&](Dim begin, Dim end) { decode(row, begin, end); });
    if (loses_bits) restore(row);
  }

  /// All ones if the sign bit is set. Signs are as good as random, so nothing branches on them.
  static Bits sign_mask(Bits bits) { return Bits{0} - (bits / kSign); }
  static Bits magnitude(Bits bits) { return bits & (kSign - 1); }

  static Bits float_key(Bits bits, Bits largest) {
    const Bits negative = sign_mask(bits);
    return magnitude(bits) > largest ? kNanKey : kSign + ((magnitude(bits) ^ negative) - negative);
  }

  static Bits float_bits(Bits key) {
    const Bits negative = ~sign_mask(key);
    return (((key ^ kSign) ^ negative) - negative) | (negative & kSign);
  }

  /// Whether some element, a NaN or -0.0, cannot be had back from its key.
  bool encode(Row row, Dim begin, Dim end) const {
    const Dim step = rows_.along.source_stride;
    const Bits largest = largest_;
    const Bits flip = flip_;
    bool loses_bits = false;
    for (Dim at = begin; at < end; ++at) {
      const Bits bits = row.source[at * step];
      row.entries[at].key = static_cast<Bits>((largest != 0 ? float_key(bits, largest) : bits) ^ flip);
      if constexpr (kGivesPositions) row.entries[at].position = at;
      loses_bits |= bits == kSign || magnitude(bits) > largest;
    }
    return loses_bits && largest != 0 && !kGivesPositions;
  }

  void decode(Row row, Dim begin, Dim end) const {
    const Dim step = rows_.along.target_stride;
    const bool is_float = largest_ != 0;
    const Bits flip = flip_;
    for (Dim at = begin; at < end; ++at) {
      if constexpr (kGivesPositions) {
        row.result[at * step] = row.entries[at].position;
      } else {
        const Bits key = row.entries[at].key ^ flip;
        row.result[at * step] = is_float ? float_bits(key) : key;
      }
    }
  }

  /// Copies the zeros and the NaNs to their places, in their first order.
  void restore(const Row& row) const {
    const auto first_with = [&](Bits key) {
      const Key flipped = static_cast<Bits>(key ^ flip_);
      return std::ranges::lower_bound(row.entries, row.entries + length(), flipped, {}, &Entry::key) - row.entries;
    };
    Dim next_zero = first_with(kSign);
    Dim next_nan = first_with(kNanKey);
    for (Dim at = 0; at < length(); ++at) {
      const Bits bits = row.source[at * rows_.along.source_stride];
      if (magnitude(bits) == 0) row.result[next_zero++ * rows_.along.target_stride] = bits;
      if (magnitude(bits) > largest_) row.result[next_nan++ * rows_.along.target_stride] = bits;
    }
  }

  StridedRows rows_;
  Bits largest_;
  Bits flip_;
};

class Routine final : public Prebuilt {
 public:
  explicit Routine(std::shared_ptr<const Function> function) : function_(std::move(function)) {}
  std::shared_ptr<const Function> load(Device&) const override { return function_; }

 private:
  std::shared_ptr<const Function> function_;
};

struct Sorter {
  std::shared_ptr<const Function> function;
  Dim entry_bytes = 0;
};

template <typename Bits>
Sorter choose_sorter(const StridedRows& rows, SortOrder order, bool positions) {
  const auto with = [&]<typename Entry>(Entry) {
    return Sorter{std::make_shared<Sort<Bits, Entry>>(rows, order), sizeof(Entry)};
  };
  using Key = std::common_type_t<Bits, uint32_t>;
  if (!positions) return with(Element<Key>{});
  return rows.along.extent <= std::numeric_limits<uint32_t>::max() ? with(Placed<Key>{}) : with(Placed<uint64_t>{});
}

Sorter choose_sorter(const StridedRows& rows, DType dtype, const SortAttrs& attrs) {
  const SortOrder order = sort_order(dtype, attrs.descending);
  switch (size_of(dtype)) {
    case 1: return choose_sorter<uint8_t>(rows, order, attrs.positions);
    case 2: return choose_sorter<uint16_t>(rows, order, attrs.positions);
    case 4: return choose_sorter<uint32_t>(rows, order, attrs.positions);
    default: return choose_sorter<uint64_t>(rows, order, attrs.positions);
  }
}

}  // namespace

Schedule schedule_sort(const SortAttrs& attrs, const StoredArray& source, const StoredArray& result) {
  const StridedRows rows = rows_along(attrs.axis, source.type.shape, source.strides, result.strides);
  const Dim length = rows.along.extent;
  const Sorter sorter = choose_sorter(rows, source.type.dtype, attrs);
  const Dim tasks = ceil_div(rows.count(), ceil_div(kElementsInTask, length));
  const Dim threads = tasks > 1 && length < kShortestSharedRow ? ThreadPool::get().threads() : 1;
  const Dim row_bytes = round_up(2 * length * sorter.entry_bytes, 64) + (threads > 1 ? kSpacing : 0);
  using Kind = Argument::Kind;
  Stage stage = {
      .source = "; A radix sort in libThor.\n",
      .prebuilt = std::make_shared<Routine>(sorter.function),
      .arguments = {{Kind::Buffer, source.buffer},
                    {Kind::Buffer, result.buffer},
                    {Kind::Workspace},
                    {Kind::Literal, row_bytes}},
      .launch = {.tasks = tasks, .parallel = tasks > 1 || length >= kElementsInTask},
  };
  return {{std::move(stage)}, threads * row_bytes, "radix sort"};
}

}  // namespace thor::cpu
