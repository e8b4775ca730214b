#include "arrays.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <new>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "gil.h"
#include "runtime/host_memory.h"

namespace thor::python {
namespace {

/// Below this, switching NumPy's allocator costs more than aligned, recycled memory saves.
constexpr size_t kPooledBytes = size_t{32} << 10;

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

}  // namespace

size_t Layout::size() const { return std::reduce(shape.begin(), shape.end(), npy_intp{1}, std::multiplies()); }

Layout layout_of(const TensorType& type, const Strides& strides) {
  Layout layout{.shape = {type.shape.begin(), type.shape.end()}};
  for (const Dim stride : strides) layout.byte_strides.push_back(stride * size_of(type.dtype));
  return layout;
}

Layout layout_of(PyArrayObject* array) {
  const int rank = PyArray_NDIM(array);
  return {{PyArray_DIMS(array), PyArray_DIMS(array) + rank}, {PyArray_STRIDES(array), PyArray_STRIDES(array) + rank}};
}

PyArray_Descr* descriptor_of(DType dtype) {
  static std::array<PyObject*, kDTypes.size()> descriptors{};
  PyObject*& descriptor = descriptors[static_cast<size_t>(dtype)];
  if (descriptor == nullptr)
    descriptor = call_python(nb::module_::import_("thor._dtypes").attr("from_native"), dtype).release().ptr();
  return reinterpret_cast<PyArray_Descr*>(descriptor);
}

ArrayMaker::ArrayMaker(DType dtype, Layout layout)
    : descriptor_(descriptor_of(dtype)), layout_(std::move(layout)), bytes_(layout_.size() * size_of(dtype)) {}

nb::object ArrayMaker::make() const {
  if (bytes_ < kPooledBytes) return make_with_current_allocator();
  const PoolScope pooled;
  return make_with_current_allocator();
}

nb::object ArrayMaker::make_with_current_allocator() const { return new_array(descriptor_, layout_, nullptr, 0); }

nb::object make_array(nb::handle owner, void* data, PyArray_Descr* descriptor, const Layout& layout, bool writeable) {
  nb::object array = new_array(descriptor, layout, data, writeable ? NPY_ARRAY_WRITEABLE : 0);
  checked(PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()));
  return array;
}

Footprint::Footprint(const void* data, npy_intp element_bytes, std::span<const npy_intp> shape,
                     const npy_intp* byte_strides) {
  if (std::ranges::count(shape, 0) > 0) return;
  first_element = low = static_cast<const std::byte*>(data);
  high = low + element_bytes;
  for (const npy_intp extent : shape) {
    const npy_intp reach = *byte_strides++ * (extent - 1);
    (reach < 0 ? low : high) += reach;
  }
}

}  // namespace thor::python
