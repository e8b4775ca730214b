#pragma once

#include "cuda/backends/architecture.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// A merge sort in shared memory for rows that fit there, and a radix sort for longer ones.
Schedule schedule_sort(const Architecture& gpu, const SortAttrs& attrs, const StoredArray& source,
                       const StoredArray& result);

}  // namespace thor::cuda
