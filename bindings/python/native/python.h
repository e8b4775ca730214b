#pragma once

#include <nanobind/nanobind.h>

// One table of NumPy's functions serves the whole module; module.cpp defines it.
#define PY_ARRAY_UNIQUE_SYMBOL thor_numpy_api
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#ifndef THOR_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace thor::python {

namespace nb = nanobind;

/// Takes a new reference from the C API, or throws the error that it set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline int checked(int status) {
  if (status < 0) throw nb::python_error();
  return status;
}

inline PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

/// A name for quick look-ups, which lives for ever.
inline nb::handle interned(const char* name) { return checked(PyUnicode_InternFromString(name)).release(); }

/// Sets Python's error from a C++ exception.
void raise_in_python(const std::exception_ptr& exception) noexcept;

void bind_backends(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_gpu_array(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_export(nb::module_& module);
void bind_program(nb::module_& module);
void bind_jitted(nb::module_& module);

}  // namespace thor::python
