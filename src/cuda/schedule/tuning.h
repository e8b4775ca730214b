#pragma once

#include <cstdint>

namespace thor {

struct Tuning {
  int32_t enough_threads = 128 * 1024;
  int32_t bytes_in_flight = 32;  ///< What a thread of a map should load before it waits for any of it.
  int32_t usual_resident = 16;
  int32_t max_resident = 32;
  int32_t largest_team = 512;
  int32_t scan_tile = 4096;  ///< The elements in each piece of a long, contiguous scan.
};

}  // namespace thor
