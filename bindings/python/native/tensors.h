#pragma once

#include "python.h"

// What a warm call needs of `thor.Tensor`, which is a Python class, done by reading and writing its slots.

namespace thor::python {

/// The ndarray or `GpuArray` in which `object` lies, if it is a tensor whose value is ready. Otherwise null.
nb::object memory_of_tensor(nb::handle object);

/// Whether `object` is a tensor whose memory no lazy expression reads, so that it can be written as it is.
bool is_unshared_tensor(nb::handle object);

}  // namespace thor::python
