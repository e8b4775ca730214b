#pragma once

#include "python.h"

#include <unistd.h>

namespace thor::python {

/// Releases the GIL for a scope. While Python exits, it ends a daemon thread that asks for the GIL by unwinding its
/// stack, which from a destructor would abort the process. Such a thread sleeps here instead.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_;
};

}  // namespace thor::python
