// Memory to and from other libraries, with no copy. `thor._exchange` speaks the Python half of each protocol.

#include "exchange.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "cuda/runtime/submission.h"
#include "gil.h"
#include "support/error.h"

namespace thor::python {
namespace {

using dlpack::LegacyManagedTensor;
using dlpack::ManagedTensor;
using dlpack::TypeCode;

TypeCode code_of(DType dtype) {
  if (dtype == DType::BF16) return TypeCode::BFloat;
  if (dtype == DType::F8E4M3) return TypeCode::Float8E4M3;
  if (dtype == DType::F8E5M2) return TypeCode::Float8E5M2;
  if (is_complex(dtype)) return TypeCode::Complex;
  if (is_float(dtype)) return TypeCode::Float;
  return is_signed(dtype) ? TypeCode::Int : is_unsigned(dtype) ? TypeCode::UInt : TypeCode::Bool;
}

dlpack::ElementType element_of(DType dtype) { return {code_of(dtype), static_cast<uint8_t>(8 * size_of(dtype)), 1}; }

DType dtype_of(dlpack::ElementType element) {
  static const auto elements = [] {
    std::array<dlpack::ElementType, kDTypes.size()> all{};
    for (size_t index = 0; index < all.size(); ++index) all[index] = element_of(static_cast<DType>(index));
    return all;
  }();
  if (const auto found = std::ranges::find(elements, element); found != elements.end())
    return static_cast<DType>(found - elements.begin());
  throw TypeError("from_dlpack", "Thor has no dtype for DLPack's code {} with {} bits and {} lanes. Cast it first.",
                  static_cast<int>(element.code), static_cast<int>(element.bits), static_cast<int>(element.lanes));
}

bool is_on_gpu(const dlpack::Tensor& tensor) {
  return tensor.device_type == dlpack::DeviceType::Cuda || tensor.device_type == dlpack::DeviceType::CudaManaged;
}

/// Calls `release(pointer)` in the end, on whichever thread that is, in a state where it may run Python.
template <typename T>
std::shared_ptr<T> owning(T* pointer, void (*release)(T*)) {
  return {pointer, [release](T* owned) {
            if (release == nullptr || Py_IsInitialized() == 0) return;
            const PyGILState_STATE state = sleeping_at_exit(PyGILState_Ensure);
            {
              const nb::error_scope pending;
              sleeping_at_exit([&] { release(owned); });
            }
            PyGILState_Release(state);
          }};
}

GpuArray checked_alignment(GpuArray array) {
  const auto is_odd = [&](npy_intp bytes) { return bytes % size_of(array.dtype) != 0; };
  if (is_odd(reinterpret_cast<npy_intp>(array.data)) || std::ranges::any_of(array.layout.byte_strides, is_odd))
    throw ValueError("asarray", "a GPU array of {} is not aligned to its elements. Copy it first.",
                     info(array.dtype).name);
  return array;
}

template <typename Managed>
GpuArray import_tensor(const std::shared_ptr<Managed>& managed, std::optional<cuda::Lender> lender) {
  const dlpack::Tensor& tensor = managed->tensor;
  const TensorType type{dtype_of(tensor.element), {tensor.shape, tensor.shape + tensor.rank}};
  const Strides strides =
      tensor.strides ? Strides(tensor.strides, tensor.strides + tensor.rank) : row_major_strides(type.shape);
  bool writeable = true;
  if constexpr (std::is_same_v<Managed, ManagedTensor>) writeable = (managed->flags & dlpack::kReadOnly) == 0;
  return checked_alignment({std::make_shared<cuda::Buffer>(cuda::device(tensor.device_id), managed, lender),
                            static_cast<std::byte*>(tensor.data) + tensor.byte_offset, type.dtype,
                            layout_of(type, strides), writeable});
}

void check_version(const ManagedTensor& managed) {
  if (managed.version.major != dlpack::Version().major)
    throw nb::buffer_error(format("from_dlpack: Thor reads DLPack 1, not {}.", managed.version.major).c_str());
}

template <typename Managed>
GpuArray consume(nb::handle capsule, std::optional<cuda::Lender> lender) {
  auto* const pointer = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kCapsule));
  checked(PyCapsule_SetName(capsule.ptr(), Managed::kUsedCapsule));
  const std::shared_ptr<Managed> managed = owning(pointer, pointer->deleter);
  if constexpr (std::is_same_v<Managed, ManagedTensor>) check_version(*managed);
  if (!is_on_gpu(managed->tensor)) throw nb::buffer_error("from_dlpack: the array is not on the GPU that it named.");
  return import_tensor(managed, lender);
}

/// The producer has made `stream` wait for the array. `is_lender` says that it goes on working there.
GpuArray from_capsule(nb::handle capsule, cuda::Stream stream, bool is_lender) {
  const auto lender = is_lender ? std::optional(cuda::Lender{stream}) : std::nullopt;
  const bool is_versioned = PyCapsule_IsValid(capsule.ptr(), ManagedTensor::kCapsule) != 0;
  if (!is_versioned && PyCapsule_IsValid(capsule.ptr(), LegacyManagedTensor::kCapsule) == 0)
    throw TypeError("from_dlpack", "__dlpack__ did not return an unused DLPack capsule.");
  GpuArray array =
      is_versioned ? consume<ManagedTensor>(capsule, lender) : consume<LegacyManagedTensor>(capsule, lender);
  if (!is_lender) cuda::Submission(stream).write(array.buffer);
  return array;
}

/// The element type in an unused capsule.
dlpack::ElementType& element_in(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), LegacyManagedTensor::kCapsule) != 0) {
    void* const legacy = PyCapsule_GetPointer(capsule.ptr(), LegacyManagedTensor::kCapsule);
    return static_cast<LegacyManagedTensor*>(legacy)->tensor.element;
  }
  auto* const managed = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), ManagedTensor::kCapsule));
  if (managed == nullptr) throw nb::python_error();
  check_version(*managed);
  return managed->tensor.element;
}

/// If the capsule's elements are `from`, says that they are `to`, which is as wide.
bool relabel_capsule(nb::handle capsule, DType from, DType to) {
  dlpack::ElementType& element = element_in(capsule);
  const bool matches = element == element_of(from) && size_of(from) == size_of(to);
  if (matches) element = element_of(to);
  return matches;
}

/// From the fields of a `__cuda_array_interface__`.
GpuArray from_address(nb::handle owner, uintptr_t address, DType dtype, std::vector<npy_intp> shape,
                      std::vector<npy_intp> byte_strides, bool writeable, std::optional<uintptr_t> stream) {
  auto* const data = reinterpret_cast<std::byte*>(address);
  Layout layout{std::move(shape), std::move(byte_strides)};
  cuda::Gpu& gpu = address == 0 && layout.size() == 0 ? cuda::device(0) : cuda::gpu_holding(data);
  const auto lender = stream ? std::optional(cuda::Lender{cuda::Stream::from_handle(gpu, *stream)}) : std::nullopt;
  auto buffer = std::make_shared<cuda::Buffer>(gpu, owning(owner.inc_ref().ptr(), Py_DecRef), lender);
  return checked_alignment({std::move(buffer), data, dtype, std::move(layout), writeable});
}

/// What a consumer holds. Its deleter needs no GIL.
template <typename Managed>
struct Export {
  Managed managed{};
  GpuArray array;
  Strides strides;

  static Managed* make(GpuArray array, uint64_t flags) {
    auto* const self = new Export;
    self->array = std::move(array);
    auto& [buffer, data, dtype, layout, writeable] = self->array;
    for (const npy_intp stride : layout.byte_strides) self->strides.push_back(stride / size_of(dtype));
    self->managed.tensor = {.data = layout.size() == 0 ? nullptr : data,
                            .device_type = dlpack::DeviceType::Cuda,
                            .device_id = buffer->gpu().ordinal(),
                            .rank = static_cast<int32_t>(layout.shape.size()),
                            .element = element_of(dtype),
                            .shape = layout.shape.data(),
                            .strides = self->strides.data()};
    self->managed.context = self;
    self->managed.deleter = [](Managed* managed) { delete static_cast<Export*>(managed->context); };
    if constexpr (std::is_same_v<Managed, ManagedTensor>)
      self->managed.flags = flags | (writeable ? 0 : dlpack::kReadOnly);
    return &self->managed;
  }

  static nb::object capsule(GpuArray array, uint64_t flags) {
    return checked(PyCapsule_New(make(std::move(array), flags), Managed::kCapsule, [](PyObject* capsule) {
      if (PyCapsule_IsValid(capsule, Managed::kCapsule) == 0) return;  // A consumer has taken it.
      auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsule));
      managed->deleter(managed);
    }));
  }
};

/// `array`, ready for a consumer's work on `stream`. With none, the consumer orders its work itself.
GpuArray handed_over(const GpuArray& array, std::optional<cuda::Stream> stream) {
  const std::optional<cuda::Lender>& lender = array.buffer->lender();
  GpuArray result = lender && lender->stream != stream ? array.retained() : array;
  if (stream) {
    result.buffer->hand_over(*stream);
  } else {
    result.buffer->hand_over_unordered();
  }
  return result;
}

nb::object to_capsule(const GpuArray& array, std::optional<uintptr_t> handle, bool versioned, bool is_copy) {
  GpuArray ready =
      handed_over(array, handle ? std::optional(cuda::Stream::from_handle(array.gpu(), *handle)) : std::nullopt);
  return versioned ? Export<ManagedTensor>::capsule(std::move(ready), is_copy ? dlpack::kIsCopied : 0)
                   : Export<LegacyManagedTensor>::capsule(std::move(ready), 0);
}

/// What a consumer holds of a gapless ndarray.
struct HostExport {
  /// Up to this many bytes are copied, which costs less than taking the GIL to release the array.
  static constexpr size_t kCopiedBytes = 256;

  ManagedTensor managed{};
  std::shared_ptr<PyObject> array;
  std::vector<int64_t> layout;  ///< The shape, then the strides.
  alignas(std::max_align_t) std::array<std::byte, kCopiedBytes> copy;

  static ManagedTensor* make(nb::handle object, dlpack::ElementType element) {
    PyArrayObject* const array = as_array(object);
    auto* const self = new HostExport;
    const int rank = PyArray_NDIM(array);
    self->layout.resize(2 * static_cast<size_t>(rank));
    size_t bytes = PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < rank; ++axis) {
      self->layout[rank + axis] = PyArray_STRIDE(array, axis) / PyArray_ITEMSIZE(array);
      bytes *= self->layout[axis] = PyArray_DIM(array, axis);
    }
    const bool is_copied = bytes <= kCopiedBytes;
    if (!is_copied) self->array = owning(object.inc_ref().ptr(), Py_DecRef);
    self->managed.tensor = {
        .data = is_copied ? std::memcpy(self->copy.data(), PyArray_DATA(array), bytes) : PyArray_DATA(array),
        .device_type = dlpack::DeviceType::Cpu,
        .rank = rank,
        .element = element,
        .shape = self->layout.data(),
        .strides = self->layout.data() + rank};
    self->managed.context = self;
    self->managed.deleter = [](ManagedTensor* managed) { delete static_cast<HostExport*>(managed->context); };
    return &self->managed;
  }
};

cuda::Stream current_stream(const dlpack::ExchangeApi& api, cuda::Gpu& gpu) {
  void* handle = nullptr;
  if (api.current_stream(dlpack::DeviceType::Cuda, gpu.ordinal(), &handle) != 0) throw nb::python_error();
  return cuda::Stream::from_handle(gpu, reinterpret_cast<uintptr_t>(handle));
}

/// A type's exchange API, for Python to keep.
struct Exchange {
  const dlpack::ExchangeApi* api;

  nb::object give(const GpuArray& array) const {
    return adopt(Export<ManagedTensor>::make(handed_over(array, current_stream(*api, array.gpu())), 0));
  }

  /// A function that gives the library fresh ndarrays of `dtype`.
  nb::object host_giver(DType dtype) const {
    return nb::cpp_function(
        [*this, element = element_of(dtype)](nb::handle array) { return adopt(HostExport::make(array, element)); });
  }

  nb::object adopt(ManagedTensor* managed) const {
    void* object = nullptr;
    if (api->to_object(managed, &object) != 0) throw nb::python_error();
    return nb::steal(static_cast<PyObject*>(object));
  }
};

}  // namespace

const dlpack::ExchangeApi* find_exchange_api(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* api = static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (api != nullptr && api->version.major != dlpack::Version().major) api = api->older;
  return api;
}

nb::object borrow_from_host(const dlpack::ExchangeApi& api, nb::handle object) {
  dlpack::Tensor tensor{};
  if (api.view_object == nullptr || api.view_object(object.ptr(), &tensor) != 0) {
    PyErr_Clear();  // The Python protocol is tried next, and gives the better message.
    return {};
  }
  if (tensor.device_type != dlpack::DeviceType::Cpu || tensor.data == nullptr || tensor.strides == nullptr) return {};
  const DType dtype = dtype_of(tensor.element);
  if (is_complex(dtype)) return {};                        // It may be conjugated.
  PyArray_Descr* const descriptor = descriptor_of(dtype);  // First, since it may run Python.
  thread_local Layout layout;                              // Using it again saves a warm call two allocations.
  layout.shape.assign(tensor.shape, tensor.shape + tensor.rank);
  layout.byte_strides.assign(tensor.strides, tensor.strides + tensor.rank);
  for (npy_intp& stride : layout.byte_strides) stride *= size_of(dtype);
  return make_array(object, static_cast<std::byte*>(tensor.data) + tensor.byte_offset, descriptor, layout, true);
}

std::optional<GpuArray> borrow_from_gpu(const dlpack::ExchangeApi& api, nb::handle object) {
  ManagedTensor* pointer = nullptr;
  if (api.from_object(object.ptr(), &pointer) != 0) {
    PyErr_Clear();  // The Python protocol is tried next, and gives the better message.
    return std::nullopt;
  }
  const std::shared_ptr<ManagedTensor> managed = owning(pointer, pointer->deleter);
  if (!is_on_gpu(managed->tensor)) return std::nullopt;
  return import_tensor(managed, cuda::Lender{current_stream(api, cuda::device(managed->tensor.device_id)), true});
}

void bind_exchange(nb::module_& module) {
  nb::class_<Exchange>(module, "Exchange")
      .def_static("of",
                  [](nb::handle type) {
                    const dlpack::ExchangeApi* const api = find_exchange_api(type);
                    return api ? std::optional(Exchange{api}) : std::nullopt;
                  })
      .def("borrow", [](const Exchange& self, nb::handle object) { return borrow_from_gpu(*self.api, object); })
      .def("give", &Exchange::give)
      .def("host_giver", &Exchange::host_giver);
  module.def("from_capsule", &from_capsule);
  module.def("relabel_capsule", &relabel_capsule);
  module.def("from_address", &from_address, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("to_capsule", &to_capsule, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("hand_over_on_default_stream", [](const GpuArray& array) {
    handed_over(handed_over(array, cuda::Stream::default_of(array.gpu())), std::nullopt);
  });
}

}  // namespace thor::python
