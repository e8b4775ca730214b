#pragma once

#include "python.h"

#include <optional>

#include "dlpack.h"
#include "gpu_array.h"

namespace thor::python {

/// Null if `type` has none that Thor can use.
const dlpack::ExchangeApi* find_exchange_api(nb::handle type);

/// An ndarray of `object`'s memory, whose base is `object`. Null unless it is on the host and all that DLPack says.
nb::object borrow_from_host(const dlpack::ExchangeApi& api, nb::handle object);

/// `object`'s memory, lent on its library's current stream. Empty if it is not on a GPU, or the library refuses it.
std::optional<GpuArray> borrow_from_gpu(const dlpack::ExchangeApi& api, nb::handle object);

}  // namespace thor::python
