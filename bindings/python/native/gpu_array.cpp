// `GpuArray`, and copies to and from one. Python sees to it that what is copied is gapless, with positive strides.

#include "gpu_array.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <new>

#include "cuda/runtime/copies.h"
#include "gil.h"
#include "support/error.h"

namespace thor::python {
namespace {

using cuda::Submission;

/// The base of an ndarray that lies in pinned memory.
struct PinnedMemory {
  std::shared_ptr<cuda::Buffer> buffer;
};

cuda::Stream stream_for(const GpuArray& array) { return choose_stream(array.gpu(), array.buffer->lender()); }

nb::object pinned_array(const std::shared_ptr<cuda::Buffer>& buffer, PyArray_Descr* descriptor, const Layout& layout) {
  return make_array(nb::cast(PinnedMemory{buffer}), buffer->data(), descriptor, layout, true);
}

/// `queue` copies `bytes` from `host` to the buffer that it returns.
template <typename Queue>
GpuArray uploaded(nb::handle array, DType dtype, const Queue& queue) {
  const void* const host = PyArray_DATA(as_array(array));
  Layout layout = layout_of(as_array(array));
  const WithoutGil unlocked;
  std::shared_ptr<cuda::Buffer> buffer = queue(host, layout.size() * size_of(dtype));
  return GpuArray::filling(std::move(buffer), dtype, std::move(layout));
}

GpuArray upload(nb::handle array, DType dtype, Device& device) {
  return uploaded(array, dtype, [&](const void* host, size_t bytes) {
    Submission work(cuda::current_stream(cuda::gpu(device)));
    cuda::require_host_access(work);
    return cuda::upload(work, host, bytes);
  });
}

GpuArray upload_pinned(nb::handle array, DType dtype, Device& device, const PinnedMemory& memory) {
  return uploaded(array, dtype, [&](const void* host, size_t bytes) {
    Submission work(cuda::current_stream(cuda::gpu(device)));
    work.read(memory.buffer);
    return cuda::queue_upload(work, host, bytes);
  });
}

/// Waiting for the whole GPU would spoil a capture, so that is the last resort.
cuda::Block take_beside_capture(cuda::MemoryPool& pool, size_t bytes) {
  try {
    return pool.take(bytes, {.may_wait = false});
  } catch (const std::bad_alloc&) {
    return pool.take(bytes, {});
  }
}

/// On a stream of its own, so that it really happens even during a capture, and no later work need wait for it.
GpuArray upload_constant(nb::handle array, DType dtype, Device& device) {
  return uploaded(array, dtype, [&](const void* host, size_t bytes) {
    cuda::Gpu& gpu = cuda::gpu(device);
    const cuda::OwnedStream stream(gpu);
    auto buffer = std::make_shared<cuda::Buffer>(gpu.memory(), take_beside_capture(gpu.memory(), bytes));
    Submission work(stream.get());
    cuda::queue_upload_to(work, buffer->data(), host, bytes);
    work.stream().synchronize();
    return buffer;
  });
}

nb::object download(const GpuArray& array) {
  nb::object result = ArrayMaker(array.dtype, array.layout).make();
  void* const host = PyArray_DATA(as_array(result));
  const WithoutGil unlocked;
  const cuda::Stream stream = stream_for(array);
  {
    Submission work(stream);
    work.read(array.buffer);
    cuda::require_host_access(work);
    cuda::queue_download(work, host, array.data, array.bytes());
  }
  stream.synchronize();
  array.gpu().settle();
  return result;
}

nb::object download_pinned(const GpuArray& array) {
  std::shared_ptr<cuda::Buffer> pinned;
  {
    const WithoutGil unlocked;
    Submission work(stream_for(array));
    work.read(array.buffer);
    pinned = work.allocate_pinned(array.bytes());
    cuda::queue_download(work, pinned->data(), array.data, array.bytes());
  }
  return pinned_array(pinned, descriptor_of(array.dtype), array.layout);
}

nb::object pin(nb::handle array, Device& device) {
  const void* const host = PyArray_DATA(as_array(array));
  const size_t bytes = PyArray_NBYTES(as_array(array));
  std::shared_ptr<cuda::Buffer> pinned;
  {
    const WithoutGil unlocked;
    cuda::MemoryPool& pool = cuda::gpu(device).pinned_memory();
    pinned = std::make_shared<cuda::Buffer>(pool, pool.take(bytes, {}));
    std::memcpy(pinned->data(), host, bytes);
  }
  return pinned_array(pinned, PyArray_DESCR(as_array(array)), layout_of(as_array(array)));
}

GpuArray copy_to(const GpuArray& array, Device& device) {
  cuda::Gpu& gpu = cuda::gpu(device);
  Submission work(&gpu == &array.gpu() ? stream_for(array) : cuda::current_stream(gpu));
  work.read(array.buffer);
  return GpuArray::filling(cuda::queue_copy(work, array.gpu(), array.data, array.bytes()), array.dtype, array.layout);
}

/// Both are on one GPU, and have one layout.
void copy_from(const GpuArray& target, const GpuArray& source) {
  ensure(&target.gpu() == &source.gpu() && target.bytes() == source.bytes(), "a copy's arrays differ");
  Submission work(stream_for(target));
  work.read(source.buffer);
  work.write(target.buffer);
  work->check(work->copy_on_device(cuda::address_of(target.data), cuda::address_of(source.data), target.bytes(),
                                   work.stream().handle),
              "copying on the GPU");
}

GpuArray allocate(npy_intp count, DType dtype, Device& device) {
  Submission work(cuda::current_stream(cuda::gpu(device)));
  return GpuArray::filling(work.allocate(count * size_of(dtype)), dtype, {{count}, {size_of(dtype)}});
}

nb::tuple as_tuple(const std::vector<npy_intp>& numbers) { return nb::tuple(nb::cast(numbers)); }

}  // namespace

GpuArray GpuArray::filling(std::shared_ptr<cuda::Buffer> buffer, DType dtype, Layout layout) {
  std::byte* const data = buffer->data();
  return {std::move(buffer), data, dtype, std::move(layout)};
}

GpuArray GpuArray::retained() const {
  GpuArray array = *this;
  if (!buffer->lender()) return array;
  array.buffer = std::make_shared<cuda::Buffer>(gpu(), buffer, std::nullopt);
  Submission(buffer->lender()->stream).write(array.buffer);
  return array;
}

cuda::Stream choose_stream(cuda::Gpu& gpu, const std::optional<cuda::Lender>& lender) {
  return cuda::chosen_stream(gpu).value_or(lender ? lender->stream : cuda::Stream::default_of(gpu));
}

nb::object make_view(nb::handle base, npy_intp byte_offset, const Layout& layout, bool writeable, bool of_parts) {
  if (const GpuArray* array = as_gpu_array(base)) {
    const DType dtype = of_parts ? part_of(array->dtype) : array->dtype;
    return nb::cast(GpuArray{array->buffer, array->data + byte_offset, dtype, layout, writeable});
  }
  const nb::object elements = of_parts ? base.attr("real") : nb::borrow(base);
  PyArrayObject* const host = as_array(elements);
  return make_array(base, PyArray_BYTES(host) + byte_offset, PyArray_DESCR(host), layout, writeable);
}

void bind_gpu_array(nb::module_& module) {
  const auto unlocked = nb::call_guard<WithoutGil>();
  nb::class_<GpuArray>(module, "GpuArray")
      .def_prop_ro("shape", [](const GpuArray& array) { return as_tuple(array.layout.shape); })
      .def_prop_ro("strides", [](const GpuArray& array) { return as_tuple(array.layout.byte_strides); })
      .def_prop_ro(
          "dtype",
          [](const GpuArray& array) { return nb::borrow(reinterpret_cast<PyObject*>(descriptor_of(array.dtype))); })
      .def_prop_ro("itemsize", [](const GpuArray& array) { return size_of(array.dtype); })
      .def_prop_ro("address", [](const GpuArray& array) { return reinterpret_cast<uintptr_t>(array.data); })
      .def_prop_ro("device", [](const GpuArray& array) { return array.gpu().name(); })
      .def_prop_ro("is_wide_aligned", &GpuArray::is_wide_aligned)
      .def_rw("writeable", &GpuArray::writeable)
      .def("retained", &GpuArray::retained, unlocked)
      .def("copy_to", &copy_to, unlocked)
      .def("copy_from", &copy_from, unlocked)
      .def("download", &download)
      .def("download_pinned", &download_pinned);

  nb::class_<PinnedMemory>(module, "PinnedMemory")
      .def(
          "synchronize",
          [](const PinnedMemory& memory) {
            memory.buffer->synchronize();
            memory.buffer->gpu().settle();
          },
          unlocked);

  module.def("allocate", &allocate, unlocked);
  module.def("upload", &upload);
  module.def("upload_pinned", &upload_pinned);
  module.def("upload_constant", &upload_constant);
  module.def("pin", &pin);
  module.def("make_view", [](nb::handle base, npy_intp byte_offset, std::vector<npy_intp> shape,
                             std::vector<npy_intp> byte_strides, bool writeable, bool of_parts) {
    return make_view(base, byte_offset, {std::move(shape), std::move(byte_strides)}, writeable, of_parts);
  });
}

}  // namespace thor::python
