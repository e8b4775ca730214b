#pragma once

#include <vector>

#include "../../../kernels/common/tuning.h"
#include "nest/nest.h"

namespace thor::cuda {

/// The arrays that the stages of one kernel pass to each other. Nests know them by negative ids.
class Workspace {
 public:
  kernel::Memory add(int64_t bytes);
  static bool holds(int64_t id) { return id < 0; }
  int64_t offset_of(int64_t id) const { return offsets_.at(-1 - id); }
  int64_t bytes() const { return bytes_; }

 private:
  std::vector<int64_t> offsets_;
  int64_t bytes_ = 0;
};

/// Cuts the scans of a few long rows into chunks that run in parallel. Returns nests to run one after another: just
/// `nest`, if it has rows enough. The chunks depend on the shape alone, and so do the result's bits.
///   before:  for i < 8192: b1[i] = running sum along i of b0[i]
///   after:   rows c < 2: totals[c] = sum i < 4096 of b0[4096 * c + i]
///            for c < 2: carries[c] = running sum along c of totals[c]
///            rows c < 2: for i < 4096: b1[4096 * c + i] = carries[c - 1] + running sum along i of b0[4096 * c + i]
std::vector<kernel::Nest> split_scans(kernel::Nest nest, const Tuning& tuning, Workspace& workspace);

}  // namespace thor::cuda
