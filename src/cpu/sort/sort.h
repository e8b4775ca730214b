#pragma once

#include "cpu/isa.h"
#include "runtime/backend.h"

namespace thor::cpu {

/// One prebuilt stage: threads take whole rows, or share each row if the rows are long.
Schedule schedule_sort(Isa isa, const SortAttrs& attrs, const StoredArray& source, const StoredArray& result);

}  // namespace thor::cpu
