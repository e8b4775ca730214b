#include "cpu/sort/sort.h"

#include <atomic>
#include <cstring>
#include <memory>
#include <numeric>
#include <type_traits>
#include <utility>

#include "cpu/sort/row_sort.h"
#include "runtime/device.h"
#include "runtime/strided_rows.h"

namespace thor::cpu {
namespace {

constexpr Dim kElementsInTask = 4 << 10;
constexpr Dim kSpacing = 4096;  // Between the threads' parts of the workspace, in bytes.
constexpr Dim kWordsInLine = 16;

template <typename From, typename To>
void copy_strided(const From* from, Dim from_step, To* to, Dim to_step, Dim count) {
  if (std::is_same_v<From, To> && from_step == 1 && to_step == 1) {
    std::memcpy(to, from, count * sizeof(To));
    return;
  }
#pragma GCC unroll 4
  for (Dim at = 0; at < count; ++at) to[at * to_step] = static_cast<To>(from[at * from_step]);
}

/// Sorts elements with the width of `Bits` by their keys. The parameters are the source, the result, the workspace,
/// the bytes of that for each thread, and the threads that it has room for.
template <typename Bits, bool kGivesPositions>
class Sort final : public Function {
 public:
  using Word = std::conditional_t<kGivesPositions || sizeof(Bits) == 8, uint64_t, uint32_t>;
  static constexpr int kArrays = kGivesPositions ? 3 : 2;  ///< Of words, each as long as a row.

  Sort(const WordSorts& routines, StridedRows rows, SortOrder order)
      : routines_(for_word(routines)), rows_(std::move(rows)), order_(order), length_(rows_.along.extent) {}

  void launch(const Launch& launch, std::span<const uint64_t> parameters, StreamHandle) const override {
    const auto sort = [&](Dim number, int thread) {
      const auto* source = reinterpret_cast<const Bits*>(parameters[0]);
      auto* result = reinterpret_cast<Result*>(parameters[1]);
      for (const StridedRows::Axis& axis : rows_.across) {
        const Dim rest = number < axis.extent ? 0 : number / axis.extent;
        source += (number - rest * axis.extent) * axis.source_stride;
        result += (number - rest * axis.extent) * axis.target_stride;
        number = rest;
      }
      sort_row(source, result, reinterpret_cast<Word*>(parameters[2] + thread * parameters[3]));
    };
    const Dim count = rows_.count();
    const Dim rows_in_task = ceil_div(count, launch.tasks);
    const auto run_task = [&](int64_t task, int thread) {
      for (Dim number = task * rows_in_task; number < std::min(count, (task + 1) * rows_in_task); ++number)
        sort(number, thread);
    };
    // A forked child may have more threads than the process that made the plan.
    if (launch.tasks > 1 && std::cmp_less_equal(ThreadPool::get().threads(), parameters[4]))
      return for_each_task(launch.tasks, run_task);
    for (int64_t task = 0; task < launch.tasks; ++task) run_task(task, 0);
  }

 private:
  using Result = std::conditional_t<kGivesPositions, int64_t, Bits>;
  static constexpr int kBits = 8 * sizeof(Bits);
  static constexpr Bits kSign = Bits{1} << (kBits - 1);

  static const WordSort<Word>& for_word(const WordSorts& routines) {
    if constexpr (sizeof(Word) == 8) {
      return routines.wide;
    } else {
      return routines.narrow;
    }
  }

  void sort_row(const Bits* source, Result* result, Word* keys) const {
    const Dim from_step = rows_.along.source_stride;
    const Dim to_step = rows_.along.target_stride;
    const Dim room = round_up(length_, kWordsInLine);
    Word* const spare = keys + room;
    std::fill_n(spare - kWordsInLine, kWordsInLine, 0);
    std::atomic<bool> loses_bits = false;
    in_chunks(length_, [&](Dim begin, Dim end) {
      copy_strided(source + begin * from_step, from_step, keys + begin, 1, end - begin);
      if (routines_.encode(keys + begin, end - begin, kBits, order_)) loses_bits.store(true, std::memory_order_relaxed);
    });

    if constexpr (kGivesPositions) {
      Word* const words = spare + room;
      in_chunks(length_, [&](Dim begin, Dim end) { std::iota(words + begin, words + end, begin); });
      const PositionSort positions(routines_, keys, length_);
      positions.sort(words, spare, length_, kBits);
      in_chunks(length_, [=](Dim begin, Dim end) {
        for (Dim at = begin; at < end; ++at) result[at * to_step] = positions.position(words[at]);
      });
    } else {
      sort_words(routines_, keys, spare, length_);
      const Dim zeros = loses_bits ? first_with(keys, kSign) : 0;
      const Dim nans = loses_bits ? first_with(keys, kSign | (kSign - 1)) : 0;
      in_chunks(length_, [&](Dim begin, Dim end) {
        routines_.decode(keys + begin, end - begin, kBits, order_);
        copy_strided(keys + begin, 1, result + begin * to_step, to_step, end - begin);
      });
      if (loses_bits) restore(source, result, zeros, nans);
    }
  }

  Dim first_with(const Word* keys, Word ascending_key) const {
    return std::lower_bound(keys, keys + length_, ascending_key ^ order_.flip) - keys;
  }

  /// Copies the zeros and the NaNs to their places, in their first order and with all their bits.
  void restore(const Bits* source, Result* result, Dim next_zero, Dim next_nan) const {
    for (Dim at = 0; at < length_; ++at) {
      const Bits bits = source[at * rows_.along.source_stride];
      const Bits magnitude = bits & (kSign - 1);
      if (magnitude == 0) result[next_zero++ * rows_.along.target_stride] = bits;
      if (magnitude > order_.largest) result[next_nan++ * rows_.along.target_stride] = bits;
    }
  }

  const WordSort<Word>& routines_;
  StridedRows rows_;
  SortOrder order_;
  Dim length_;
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
  Dim bytes_for_element = 0;  ///< Of workspace.
};

template <bool kGivesPositions>
Sorter choose_sorter(const WordSorts& routines, const StridedRows& rows, DType dtype, bool descending) {
  const auto with = [&]<typename Bits>(Bits) {
    using Chosen = Sort<Bits, kGivesPositions>;
    return Sorter{std::make_shared<Chosen>(routines, rows, sort_order(dtype, descending)),
                  Chosen::kArrays * sizeof(typename Chosen::Word)};
  };
  switch (size_of(dtype)) {
    case 1: return with(uint8_t{});
    case 2: return with(uint16_t{});
    case 4: return with(uint32_t{});
    default: return with(uint64_t{});
  }
}

}  // namespace

Schedule schedule_sort(Isa isa, const SortAttrs& attrs, const StoredArray& source, const StoredArray& result) {
  const WordSorts& routines = isa == Isa::Avx512 ? kWordSorts512 : isa == Isa::Avx2 ? kWordSorts256 : kWordSorts128;
  const StridedRows rows = rows_along(attrs.axis, source.type.shape, source.strides, result.strides);
  const Dim length = rows.along.extent;
  const Sorter sorter = (attrs.positions ? choose_sorter<true>
                                         : choose_sorter<false>)(routines, rows, source.type.dtype, attrs.descending);
  const Dim tasks = length < kShortestSharedRow ? ceil_div(rows.count(), ceil_div(kElementsInTask, length)) : 1;
  const Dim threads = tasks > 1 ? ThreadPool::get().threads() : 1;
  const Dim row_bytes = round_up(length, kWordsInLine) * sorter.bytes_for_element + (threads > 1 ? kSpacing : 0);
  using Kind = Argument::Kind;
  Stage stage = {
      .source = "; A merge sort in libThor.\n",
      .prebuilt = std::make_shared<Routine>(sorter.function),
      .arguments = {{Kind::Buffer, source.buffer},
                    {Kind::Buffer, result.buffer},
                    {Kind::Workspace},
                    {Kind::Literal, row_bytes},
                    {Kind::Literal, threads}},
      .launch = {.tasks = tasks, .parallel = tasks > 1 || length >= kElementsInTask},
  };
  return {{std::move(stage)}, threads * row_bytes, "merge sort in vectors"};
}

}  // namespace thor::cpu
