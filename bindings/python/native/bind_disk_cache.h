#pragma once

#include "python.h"

namespace thor::python {

void bind_disk_cache(nb::module_& module);

}  // namespace thor::python
