#pragma once

#include "python.h"

#include <memory>

#include "arrays.h"
#include "cuda/runtime/buffer.h"

namespace thor::python {

/// What an ndarray is on the host: typed and strided memory. It refers to no Python object of Thor's.
struct GpuArray {
  std::shared_ptr<cuda::Buffer> buffer;
  std::byte* data = nullptr;
  DType dtype = DType::F32;
  Layout layout;
  bool writeable = true;

  /// The whole of a buffer that Thor allocated.
  static GpuArray filling(std::shared_ptr<cuda::Buffer> buffer, DType dtype, Layout layout);

  cuda::Gpu& gpu() const { return buffer->gpu(); }
  size_t bytes() const { return layout.size() * size_of(dtype); }
  /// Whether `Passing::AlignedPointer` holds.
  bool is_wide_aligned() const { return reinterpret_cast<uintptr_t>(data) % 16 == 0; }

  /// The same memory, to be used after this call, when its lender may have moved on to another stream.
  GpuArray retained() const;
};

/// `array` is an ndarray, which gives null, or a `GpuArray`.
inline const GpuArray* as_gpu_array(nb::handle array) {
  return PyArray_Check(array.ptr()) ? nullptr : nb::cast<const GpuArray*>(array);
}

/// Where work on `gpu` goes: the stream that this thread chose, or else the lender's, or else the default one.
cuda::Stream choose_stream(cuda::Gpu& gpu, const std::optional<cuda::Lender>& lender);

/// A view of an ndarray or a `GpuArray` that starts `byte_offset` from its first element. With `of_parts`, it reads
/// complex memory as reals.
nb::object make_view(nb::handle base, npy_intp byte_offset, const Layout& layout, bool writeable, bool of_parts);

}  // namespace thor::python
