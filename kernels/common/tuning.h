#pragma once

#include <stdint.h>

namespace thor {

/// What the planner and the schedules know of an architecture; each folder's table.h fills one in. It affects speed and
/// the order of sums, never legality. The figures are estimates from published specifications, not measurements, and
/// the defaults suit any GPU.
struct Tuning {
  // The largest GPU of the architecture.
  int32_t multiprocessors = 128;
  int32_t threads_per_multiprocessor = 1024;
  int32_t shared_bytes_per_block = 48 << 10;
  int32_t cache_bytes = 32 << 20;

  // The cost model, in bytes of memory traffic.
  double launch_bytes = 4e6;        ///< What memory delivers in the few microseconds that a launch takes.
  double bytes_per_addition = 0.1;  ///< Bandwidth over arithmetic throughput.

  // Generated kernels.
  int32_t enough_threads = 128 << 10;  ///< To keep memory busy.
  int32_t bytes_in_flight = 32;        ///< What a thread of a map loads before it stores.
  int32_t usual_resident = 16;         ///< The elements of a row that a thread should hold.
  int32_t max_resident = 32;           ///< The most that it may.
  int32_t largest_team = 512;          ///< The most threads that share a row held in registers.
  int32_t scan_tile = 4096;            ///< The elements of a long scan that one block takes.

  // The templates. A table takes these from its config.h, with which the kernels were compiled.
  int32_t tile_items = 0;
  int32_t largest_sort_team = 0;
  int32_t radix_items = 0;
};

}  // namespace thor
