#pragma once

#include "python.h"

#include <unistd.h>

#include <utility>

namespace thor::python {

/// Runs `step`, a call of Python's C API that may wait for the GIL. While Python exits, it ends a daemon thread that
/// asks for the GIL by unwinding its stack, and our destructors would then abort the process. Such a thread sleeps
/// here instead.
template <typename Step>
auto sleeping_at_exit(const Step& step) noexcept {
  try {
    return step();
  } catch (...) {
    while (true) pause();
  }
}

/// Calls Python code, which may give up the GIL at any point.
template <typename... Args>
nb::object call_python(const nb::object& callable, Args&&... args) {
  const nb::tuple arguments = nb::make_tuple(std::forward<Args>(args)...);
  return checked(sleeping_at_exit([&] { return PyObject_CallObject(callable.ptr(), arguments.ptr()); }));
}

/// Releases the GIL for a scope.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() {
    sleeping_at_exit([&] { PyEval_RestoreThread(state_); });
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_;
};

}  // namespace thor::python
