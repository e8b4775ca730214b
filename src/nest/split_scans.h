#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "nest/nest.h"
#include "nest/parameters.h"

namespace thor::kernel {

/// The arrays that the stages of one kernel pass to each other. Nests know them by negative ids.
class Workspace {
 public:
  Memory add(int64_t bytes);
  /// Turns the arguments that name those arrays into offsets.
  void bind(std::vector<Argument>& arguments) const;
  int64_t bytes() const { return bytes_; }

 private:
  std::vector<int64_t> offsets_;
  int64_t bytes_ = 0;
};

/// A target's choice for the scans along a loop; nothing if they should stay whole.
using ChunkLength = std::function<std::optional<Dim>(const Nest&, LoopId)>;

/// The iterations of a row's reductions that lie outside `loop`. Every chunk repeats them.
Dim repeated_work(const Nest& nest, LoopId loop);

/// Cuts the scans of a few long rows into chunks that run in parallel. Returns the sections of each stage: just
/// `sections`, if they have rows enough. The chunks depend on the shape alone, and so do the result's bits.
///   before:  for i < 8192: b1[i] = running sum along i of b0[i]
///   after:   rows c < 2: totals[c] = sum i < 4096 of b0[4096 * c + i]
///            for c < 2: carries[c] = running sum along c of totals[c]
///            rows c < 2: for i < 4096: b1[4096 * c + i] = carries[c - 1] + running sum along i of b0[4096 * c + i]
std::vector<std::vector<Nest>> split_scans(std::span<const Nest> sections, const ChunkLength& chunk_length,
                                           Workspace& workspace);

}  // namespace thor::kernel
