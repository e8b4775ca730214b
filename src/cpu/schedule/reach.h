#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "nest/nest.h"

namespace thor::cpu {

/// How far from the core a nest's data lie, which decides how it is best moved.
enum class Reach : uint8_t {
  Cached,      ///< A prefetch would only take lines from the cores that are working on them.
  Prefetched,  ///< Loads and stores ask for their lines ahead.
  Streamed,    ///< Loads do, and results bypass the cache.
};

Reach reach_of(const kernel::Nest& nest);

/// Only aligned vectors can stream, and a line that is partly streamed is slowest of all.
bool has_aligned_rows(const kernel::Nest& nest, Isa isa);

/// Whether steps of `lanes` along `row` can store whole lines, once the elements before the first are done apart.
bool can_align_rows(const kernel::Nest& nest, kernel::LoopId row, int lanes);

}  // namespace thor::cpu
