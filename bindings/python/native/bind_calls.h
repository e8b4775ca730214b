#pragma once

#include "python.h"

namespace thor::python {

/// Branches, loops and host steps, and what a running one asks of Python.
void bind_calls(nb::module_& module);

}  // namespace thor::python
