#include "call.h"

#include <unordered_map>

#include "exchange.h"
#include "gil.h"
#include "tensors.h"

namespace thor::python {
namespace {

/// Each starts the words of a PyTorch tensor. No other value's first word is negative.
constexpr int64_t kNeedsGradient = -1;
constexpr int64_t kNeedsNoGradient = -2;

void describe(PyArrayObject* array, Words& words) {
  const int rank = PyArray_NDIM(array);
  const int flags = PyArray_FLAGS(array) & (NPY_ARRAY_ALIGNED | NPY_ARRAY_WRITEABLE);
  const int swapped = PyArray_ISBYTESWAPPED(array) ? 1 : 0;
  words.push_back(int64_t{PyArray_TYPE(array)} << 32 | flags << 16 | swapped << 8 | rank);
  for (int axis = 0; axis < rank; ++axis) {
    words.push_back(PyArray_DIM(array, axis));
    words.push_back(PyArray_STRIDE(array, axis));
  }
}

void describe(const GpuArray& array, Words& words) {
  const auto& [shape, strides] = array.layout;
  words.push_back(-1 - array.gpu().ordinal());  // An ndarray's first word is never negative.
  words.push_back(static_cast<int64_t>(array.dtype) << 32 | array.is_wide_aligned() << 17 | array.writeable << 16 |
                  std::ssize(shape));
  words.insert(words.end(), shape.begin(), shape.end());
  words.insert(words.end(), strides.begin(), strides.end());
}

nb::object foreign_function(const char* name) { return nb::module_::import_("thor._foreign").attr(name); }

struct ForeignType {
  bool is_array = false;
  bool is_torch = false;
  const dlpack::ExchangeApi* exchange = nullptr;
};

/// Asks Python once for each type, so that an argument such as `self` costs a warm call no Python.
ForeignType classify(nb::handle type) {
  constexpr size_t kRememberedTypes = 256;
  struct Answer {
    nb::object type;  ///< Held so that no other type takes its address.
    ForeignType facts;
  };
  static auto* const answers = new std::unordered_map<PyObject*, Answer>;
  if (const auto found = answers->find(type.ptr()); found != answers->end()) return found->second.facts;
  ForeignType facts;
  if (nb::cast<bool>(call_python(foreign_function("is_foreign_array"), type)))
    facts = {true, nb::cast<bool>(call_python(foreign_function("is_torch_type"), type)), find_exchange_api(type)};
  if (answers->size() >= kRememberedTypes) std::exchange(*answers, {}).clear();
  answers->insert({type.ptr(), {nb::borrow(type), facts}});
  return facts;
}

/// DLPack cannot say so.
bool is_negated(nb::handle torch_tensor) {
  static const nb::handle is_neg = interned("is_neg");
  return checked(PyObject_CallMethodObjArgs(torch_tensor.ptr(), is_neg.ptr(), nullptr)).is(Py_True);
}

/// Agrees with `thor._exchange.needs_gradient`.
bool needs_gradient(nb::handle torch_tensor) {
  static const nb::handle requires_grad = interned("requires_grad");
  static const nb::handle torch = interned("torch");
  static const nb::handle is_grad_enabled = interned("is_grad_enabled");
  return nb::getattr(torch_tensor, requires_grad).is(Py_True) &&
         nb::getattr(checked(PyImport_GetModule(torch.ptr())), is_grad_enabled)().is(Py_True);
}

/// The ndarray or `GpuArray` behind `object`, or null if it is no array. The usual ones need no Python.
nb::object memory_of_foreign(nb::handle object, Words& description) {
  if (nb::object memory = memory_of_tensor(object); memory.is_valid()) return memory;
  const ForeignType type = classify(object.type());
  if (!type.is_array) return {};
  if (type.is_torch) description.push_back(needs_gradient(object) ? kNeedsGradient : kNeedsNoGradient);
  if (type.exchange != nullptr && !(type.is_torch && is_negated(object))) {
    if (nb::object host = type.is_torch ? borrow_from_host(*type.exchange, object) : nb::object(); host.is_valid())
      return host;
    std::optional<GpuArray> array = borrow_from_gpu(*type.exchange, object);
    const bool may_be_conjugated = array && type.is_torch && is_complex(array->dtype);
    if (array && !may_be_conjugated) return nb::cast(std::move(*array));
  }
  return call_python(foreign_function("borrow_argument"), object);
}

}  // namespace

Footprint Operand::footprint() const {
  if (on_gpu) return {on_gpu->data, size_of(on_gpu->dtype), on_gpu->layout.shape, on_gpu->layout.byte_strides.data()};
  if (!array.is_valid()) return {};
  PyArrayObject* const host = as_array(array);
  const std::span<const npy_intp> shape(PyArray_DIMS(host), PyArray_NDIM(host));
  return {PyArray_DATA(host), PyArray_ITEMSIZE(host), shape, PyArray_STRIDES(host)};
}

bool Call::try_add_array(nb::handle object, Words& description) {
  nb::handle array = object;
  if (!PyArray_Check(object.ptr())) {
    nb::object memory = memory_of_foreign(object, description);
    if (!memory.is_valid()) return false;
    array = borrowed_.emplace_back(std::move(memory));
  }
  description.push_back(reinterpret_cast<intptr_t>(object.type().ptr()));
  const GpuArray* const on_gpu = as_gpu_array(array);
  if (on_gpu) {
    describe(*on_gpu, description);
  } else {
    describe(as_array(array), description);
  }
  operands.push_back({nb::borrow(object), array, 0, on_gpu});
  return true;
}

}  // namespace thor::python
