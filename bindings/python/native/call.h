#pragma once

#include "python.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <vector>

#include "gpu_array.h"

namespace thor::python {

/// An array or scalar that one call reads or makes.
struct Operand {
  nb::object origin;                 ///< As the caller knows it.
  nb::handle array;                  ///< The ndarray or `GpuArray` with its elements; null for a scalar.
  uint64_t value = 0;                ///< A scalar's bits.
  const GpuArray* on_gpu = nullptr;  ///< `array`, if it is one.

  void* data() { return on_gpu ? on_gpu->data : array.is_valid() ? PyArray_DATA(as_array(array)) : &value; }
  Footprint footprint() const;
};

using Words = std::pmr::vector<int64_t>;

/// The working state of one call. A small call finds all its memory on the stack.
class Call {
  static constexpr size_t kStackBytes = 4096;
  alignas(std::max_align_t) std::array<std::byte, kStackBytes> stack_;
  std::pmr::monotonic_buffer_resource arena_{stack_.data(), stack_.size(), std::pmr::new_delete_resource()};
  std::pmr::vector<nb::object> borrowed_{&arena_};

 public:
  Call() {  // NOLINT(cppcoreguidelines-pro-type-member-init): clearing the stack would be wasted time.
    words.reserve(96);
    operands.reserve(16);
  }

  std::pmr::memory_resource* arena() { return &arena_; }

  void add_array(nb::object array) {
    const nb::handle elements = array;
    operands.push_back({std::move(array), elements, 0, as_gpu_array(elements)});
  }

  /// Adds `object` as an operand and describes it in `description`, if it is any library's array.
  bool try_add_array(nb::handle object, Words& description);

  /// The signature: everything about the arguments that a trace may depend on, with `statics` compared by value.
  Words words{&arena_};
  std::pmr::vector<nb::object> statics{&arena_};
  /// Arguments, then captured arrays, constants and outputs.
  std::pmr::vector<Operand> operands{&arena_};
};

}  // namespace thor::python
