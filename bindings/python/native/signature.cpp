#include "signature.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "support/arithmetic.h"
#include "support/error.h"

namespace thor::python {
namespace {

/// Each starts the words of one value. Arrays and containers start with the address of their type instead.
enum Tag : uint8_t { kFloat, kStaticFloat, kInt, kSingleton, kNumPyScalar, kStatic, kKeyword };

// `thor._limits` has the same.
constexpr int kDeepestNest = 200;
constexpr size_t kMostItems = 1'000'000;

PyObject* stand_in_type = nullptr;

int64_t address(nb::handle object) { return reinterpret_cast<intptr_t>(object.ptr()); }
int64_t float_bits(nb::handle number) { return std::bit_cast<int64_t>(PyFloat_AsDouble(number.ptr())); }

std::array<int64_t, 2> complex_bits(nb::handle number) {
  return {std::bit_cast<int64_t>(PyComplex_RealAsDouble(number.ptr())),
          std::bit_cast<int64_t>(PyComplex_ImagAsDouble(number.ptr()))};
}

bool equal(nb::handle first, nb::handle second) {
  const int result = PyObject_RichCompareBool(first.ptr(), second.ptr(), Py_EQ);
  if (result < 0) PyErr_Clear();  // Objects that hold arrays often cannot be compared.
  return result > 0;
}

/// The type number and bits of a NumPy scalar that could be an element of a traced array.
bool read_numpy_scalar(nb::handle object, int& type_number, uint64_t& bits) {
  if (!PyArray_IsScalar(object.ptr(), Generic)) return false;
  const nb::object owner = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(object.ptr())));
  const auto* const descriptor = reinterpret_cast<PyArray_Descr*>(owner.ptr());
  type_number = descriptor->type_num;
  const bool numeric = PyTypeNum_ISNUMBER(type_number) || PyTypeNum_ISUSERDEF(type_number);
  if (!numeric || PyDataType_ELSIZE(descriptor) > static_cast<npy_intp>(sizeof bits)) return false;
  const nb::object array = checked(PyArray_FromScalar(object.ptr(), nullptr));
  std::memcpy(&bits, PyArray_DATA(as_array(array)), PyDataType_ELSIZE(descriptor));
  return true;
}

class Reader {
 public:
  explicit Reader(Call& call) : call_(call) {}

  void read(nb::handle value, bool is_static, int depth = 0) {
    PyObject* const object = value.ptr();
    if (PyArray_CheckExact(object)) {
      call_.try_add_array(value, call_.words);
    } else if (PyFloat_CheckExact(object)) {
      read_scalar(value, is_static ? kStaticFloat : kFloat, float_bits(value), is_static);
    } else if (object == Py_None || PyBool_Check(object)) {
      add(kSingleton, address(value));
    } else if (PyLong_CheckExact(object)) {
      read_int(value);
    } else if (PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object)) {
      read_container(value, is_static, depth);
    } else {
      read_other(value, is_static, depth);
    }
  }

  void read_keyword(nb::handle name) {
    call_.words.push_back(kKeyword);
    read_static(name);
  }

 private:
  void add(int64_t first, int64_t second) {
    call_.words.push_back(first);
    call_.words.push_back(second);
  }

  void read_scalar(nb::handle value, int64_t kind, uint64_t bits, bool is_static) {
    add(kind, is_static ? static_cast<int64_t>(bits) : 0);
    if (!is_static) call_.operands.push_back({nb::borrow(value), {}, bits});
  }

  void read_int(nb::handle value) {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (overflow != 0) return read_static(value);
    add(kInt, number);
  }

  void read_container(nb::handle container, bool is_static, int depth) {
    if (depth >= kDeepestNest)
      throw ValueError("jit", "an argument contains itself, or is nested past the limit of {} levels. Flatten it.",
                       kDeepestNest);
    const size_t length = nb::len(container);
    items_ += length;
    if (items_ > kMostItems)
      throw ValueError("jit", "the arguments hold more than the limit of {} items. Gather them into arrays.",
                       kMostItems);
    add(address(container.type()), static_cast<int64_t>(length));
    if (PyDict_CheckExact(container.ptr())) {
      for (const auto [key, item] : nb::borrow<nb::dict>(container)) read_entry(key, item, is_static, depth);
    } else if (PyDict_Check(container.ptr())) {
      for (const nb::handle key : container) read_entry(key, nb::object(container[key]), is_static, depth);
    } else {
      for (const nb::handle item : container) read(item, is_static, depth + 1);
    }
  }

  void read_entry(nb::handle key, nb::handle item, bool is_static, int depth) {
    read(key, true, depth + 1);
    read(item, is_static, depth + 1);
  }

  void read_other(nb::handle value, bool is_static, int depth) {
    int type_number = 0;
    uint64_t bits = 0;
    if (value.type().ptr() == stand_in_type) {
      read(without_stand_in(nb::borrow(value)), is_static, depth);
    } else if (!is_static && PyArray_IsScalar(value.ptr(), ComplexFloating)) {
      call_.words.push_back(kNumPyScalar);  // Only a real is passed by value, so this goes as a 0-d array.
      call_.try_add_array(checked(PyArray_FromScalar(value.ptr(), nullptr)), call_.words);
    } else if (read_numpy_scalar(value, type_number, bits)) {
      call_.words.push_back(kNumPyScalar);
      read_scalar(value, type_number, bits, is_static);
    } else if (!call_.try_add_array(value, call_.words)) {
      read_static(value);
    }
  }

  void read_static(nb::handle value) {
    int64_t hash = PyObject_Hash(value.ptr());
    if (hash == -1) {
      PyErr_Clear();
      hash = PySlice_Check(value.ptr()) ? 0 : address(value);  // A mutable object is known by its identity.
    }
    add(kStatic, hash);
    call_.statics.push_back(nb::borrow(value));
  }

  Call& call_;
  size_t items_ = 0;
};

}  // namespace

void read_arguments(const Arguments& arguments, const StaticParameters& parameters, Call& call) {
  Reader reader(call);
  for (size_t k = 0; k < arguments.positional.size(); ++k)
    reader.read(arguments.positional[k], std::ranges::count(parameters.positions, k) > 0);
  for (size_t k = 0; k < arguments.keyword_values.size(); ++k) {
    const nb::handle name = PyTuple_GetItem(arguments.keyword_names, static_cast<Py_ssize_t>(k));
    reader.read_keyword(name);
    reader.read(arguments.keyword_values[k],
                std::ranges::any_of(parameters.names, [&](nb::handle other) { return equal(name, other); }));
  }
}

uint64_t hash_signature(const Call& call) {
  uint64_t hash = 0;
  for (const int64_t word : call.words) hash = hash_combine(hash, word);
  return hash;
}

bool is_known_by_identity(nb::handle value) {
  if (PyType_GetSlot(Py_TYPE(value.ptr()), Py_tp_hash) == PyType_GetSlot(&PyBaseObject_Type, Py_tp_hash)) return true;
  const bool is_hashable = PyObject_Hash(value.ptr()) != -1;
  PyErr_Clear();
  return !is_hashable && !PySlice_Check(value.ptr());
}

void set_stand_in_type(nb::handle type) { stand_in_type = type.inc_ref().ptr(); }

nb::object without_stand_in(nb::object value) {
  return value.type().ptr() == stand_in_type ? value.attr("_thor_original") : std::move(value);
}

bool same_value(nb::handle first, nb::handle second) {
  if (first.is(second)) return true;
  if (!first.type().is(second.type())) return false;
  if (PyFloat_Check(first.ptr())) return float_bits(first) == float_bits(second);
  if (PyComplex_Check(first.ptr())) return complex_bits(first) == complex_bits(second);
  int type_number = 0;
  uint64_t first_bits = 0;
  uint64_t second_bits = 0;
  if (read_numpy_scalar(first, type_number, first_bits) && read_numpy_scalar(second, type_number, second_bits))
    return first_bits == second_bits;
  return equal(first, second);
}

}  // namespace thor::python
