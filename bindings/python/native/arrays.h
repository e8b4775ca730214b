#pragma once

#include "python.h"

#include <span>
#include <vector>

#include "ir/shape.h"

namespace thor::python {

/// Where an array's elements lie, in NumPy's terms.
struct Layout {
  std::vector<npy_intp> shape;
  std::vector<npy_intp> byte_strides;

  size_t size() const;
};

Layout layout_of(const TensorType& type, const Strides& strides);
Layout layout_of(PyArrayObject* array);

PyArray_Descr* descriptor_of(DType dtype);

/// Makes uninitialised arrays of one dtype and gapless layout. Large ones draw on Thor's pool of host memory.
class ArrayMaker {
 public:
  ArrayMaker(DType dtype, Layout layout);
  ArrayMaker(const TensorType& type, const Strides& strides) : ArrayMaker(type.dtype, layout_of(type, strides)) {}

  nb::object make() const;
  size_t bytes() const { return bytes_; }

 private:
  nb::object make_with_current_allocator() const;

  PyArray_Descr* descriptor_;
  Layout layout_;
  size_t bytes_;
};

/// An array of the memory at `data`, which lives as long as `owner`.
nb::object make_array(nb::handle owner, void* data, PyArray_Descr* descriptor, const Layout& layout, bool writeable);

/// The range of addresses that an array spans.
struct Footprint {
  const std::byte* first_element = nullptr;
  const std::byte* low = nullptr;
  const std::byte* high = nullptr;

  Footprint() = default;
  Footprint(const void* data, npy_intp element_bytes, std::span<const npy_intp> shape, const npy_intp* byte_strides);

  bool overlaps(const Footprint& other) const { return low < other.high && other.low < high; }
};

}  // namespace thor::python
