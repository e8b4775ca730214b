#pragma once

#include "python.h"

#include <vector>

#include "ir/shape.h"

namespace thor::python {

/// Where an array's elements lie, in NumPy's terms.
struct Layout {
  std::vector<npy_intp> shape;
  std::vector<npy_intp> byte_strides;
};

/// Makes uninitialised arrays of one dtype and gapless layout. Large ones draw on Thor's pool of host memory.
class ArrayMaker {
 public:
  ArrayMaker(const TensorType& type, const Strides& strides);

  nb::object make() const;
  size_t bytes() const { return bytes_; }

 private:
  nb::object make_with_current_allocator() const;

  PyArray_Descr* descriptor_;
  Layout layout_;
  size_t bytes_;
};

/// A view that starts `byte_offset` from the first element of `base`.
nb::object make_view(nb::handle base, npy_intp byte_offset, const Layout& layout, bool writeable);

/// Whether the ranges of addresses that two arrays span have a byte in common.
bool spans_overlap(PyArrayObject* first, PyArrayObject* second);

}  // namespace thor::python
