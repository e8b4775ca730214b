#include "call.h"

#include <unordered_map>

#include "gil.h"

namespace thor::python {
namespace {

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

nb::object foreign_function(const char* name) { return nb::module_::import_("thor._foreign").attr(name); }

/// Asks Python once for each type, so that an argument such as `self` costs a warm call no Python.
bool is_foreign_array(nb::handle type) {
  constexpr size_t kRememberedTypes = 256;
  struct Answer {
    nb::object type;  ///< Held so that no other type takes its address.
    bool is_array;
  };
  static auto* const answers = new std::unordered_map<PyObject*, Answer>;
  if (const auto found = answers->find(type.ptr()); found != answers->end()) return found->second.is_array;
  const bool is_array = nb::cast<bool>(call_python(foreign_function("is_foreign_array"), type));
  if (answers->size() >= kRememberedTypes) std::exchange(*answers, {}).clear();
  answers->insert({type.ptr(), {nb::borrow(type), is_array}});
  return is_array;
}

}  // namespace

bool Call::try_add_array(nb::handle object, Words& description) {
  const bool is_ndarray = PyArray_Check(object.ptr());
  if (!is_ndarray && !is_foreign_array(object.type())) return false;
  description.push_back(reinterpret_cast<intptr_t>(object.type().ptr()));
  nb::handle array = object;
  if (!is_ndarray) {
    const nb::object borrowed = call_python(foreign_function("borrow"), object);
    array = borrowed_.emplace_back(borrowed[0]);
    description.push_back(nb::hash(borrowed[1]));  // The device.
  }
  describe(as_array(array), description);
  operands.push_back({nb::borrow(object), array});
  return true;
}

}  // namespace thor::python
