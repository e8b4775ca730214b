#include "arrays.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <unordered_map>
#include <utility>

#include "gil.h"
#include "runtime/host_memory.h"

namespace thor::python {
namespace {

/// Below this, switching NumPy's allocator costs more than aligned, recycled memory saves.
constexpr size_t kPooledBytes = size_t{32} << 10;

PyArray_Descr* descriptor_of(DType dtype) {
  static std::array<PyObject*, kDTypes.size()> descriptors{};
  PyObject*& descriptor = descriptors[static_cast<size_t>(dtype)];
  if (descriptor == nullptr)
    descriptor = call_python(nb::module_::import_("thor._dtypes").attr("from_native"), dtype).release().ptr();
  return reinterpret_cast<PyArray_Descr*>(descriptor);
}

/// NumPy's `realloc` is not told the old size. The GIL guards this, and it outlives every array.
std::unordered_map<void*, size_t>& block_sizes() {
  static auto* const sizes = new std::unordered_map<void*, size_t>;
  return *sizes;
}

void* pool_allocate(void* /*context*/, size_t bytes) noexcept {
  try {
    void* const memory = allocate_host(bytes);
    block_sizes()[memory] = bytes;
    return memory;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void* pool_allocate_zeroed(void* context, size_t count, size_t size) noexcept {
  void* const memory = pool_allocate(context, count * size);
  return memory == nullptr ? nullptr : std::memset(memory, 0, count * size);
}

void pool_release(void* /*context*/, void* memory, size_t /*bytes*/) noexcept {
  if (const auto block = block_sizes().extract(memory)) release_host(memory, block.mapped());
}

void* pool_reallocate(void* context, void* old_memory, size_t bytes) noexcept {
  void* const memory = pool_allocate(context, bytes);
  if (memory == nullptr || old_memory == nullptr) return memory;
  std::memcpy(memory, old_memory, std::min(bytes, block_sizes()[old_memory]));
  pool_release(context, old_memory, 0);
  return memory;
}

/// While one exists, this thread's new arrays take their memory from the pool, and still own it as NumPy's do.
class PoolScope {
 public:
  PoolScope() : previous_(checked(PyDataMem_SetHandler(handler()))) {}
  ~PoolScope() {
    const nb::error_scope pending;
    Py_XDECREF(PyDataMem_SetHandler(previous_.ptr()));
  }
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;

 private:
  static PyObject* handler() {
    static PyDataMem_Handler pool{
        "thor_pool", 1, {nullptr, pool_allocate, pool_allocate_zeroed, pool_reallocate, pool_release}};
    static PyObject* const capsule = checked(PyCapsule_New(&pool, "mem_handler", nullptr)).release().ptr();
    return capsule;
  }

  nb::object previous_;
};

nb::object new_array(PyArray_Descr* descriptor, const Layout& layout, void* data, int flags) {
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor));
  return checked(PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(layout.shape.size()),
                                      layout.shape.data(), layout.byte_strides.data(), data, flags, nullptr));
}

std::pair<const char*, const char*> span_of(PyArrayObject* array) {
  const char* low = PyArray_BYTES(array);
  const char* high = low + PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    if (PyArray_DIM(array, axis) == 0) return {};
    const npy_intp reach = PyArray_STRIDE(array, axis) * (PyArray_DIM(array, axis) - 1);
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

}  // namespace

ArrayMaker::ArrayMaker(const TensorType& type, const Strides& strides)
    : descriptor_(descriptor_of(type.dtype)), bytes_(type.bytes()) {
  layout_.shape.assign(type.shape.begin(), type.shape.end());
  for (const Dim stride : strides) layout_.byte_strides.push_back(stride * size_of(type.dtype));
}

nb::object ArrayMaker::make() const {
  if (bytes_ < kPooledBytes) return make_with_current_allocator();
  const PoolScope pooled;
  return make_with_current_allocator();
}

nb::object ArrayMaker::make_with_current_allocator() const { return new_array(descriptor_, layout_, nullptr, 0); }

nb::object make_view(nb::handle base, npy_intp byte_offset, const Layout& layout, bool writeable) {
  PyArrayObject* const source = as_array(base);
  nb::object view = new_array(PyArray_DESCR(source), layout, PyArray_BYTES(source) + byte_offset,
                              writeable ? NPY_ARRAY_WRITEABLE : 0);
  checked(PyArray_SetBaseObject(as_array(view), base.inc_ref().ptr()));
  return view;
}

bool spans_overlap(PyArrayObject* first, PyArrayObject* second) {
  const auto [first_low, first_high] = span_of(first);
  const auto [second_low, second_high] = span_of(second);
  return first_low < second_high && second_low < first_high;
}

}  // namespace thor::python
