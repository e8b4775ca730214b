#include "cuda/schedule/scan_chunks.h"

#include <algorithm>
#include <bit>

#include "cuda/schedule/accesses.h"
#include "nest/split_scans.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// With fewer chunks, two more launches cost more than they save.
constexpr Dim kFewestChunks = 8;
constexpr Dim kShortestColumnChunk = 32;
constexpr Dim kLargestTeam = 1024;

}  // namespace

std::optional<Dim> scan_chunk_length(const Tuning& tuning, const Nest& nest, LoopId loop) {
  std::vector<LoopId> loops = nest.rows;
  loops.push_back(loop);
  const bool is_contiguous = most_contiguous(nest, accesses_of(nest), loops) == loop;
  // A block can share a contiguous row, but a strided one gets a single thread.
  const Dim threads_for_each_row = tuning.enough_threads / nest.row_count();
  if (threads_for_each_row <= (is_contiguous ? kLargestTeam : 4)) return std::nullopt;

  const Dim extent = nest.exprs.extent(loop);
  const Dim usual = is_contiguous ? tuning.scan_tile : std::max(kShortestColumnChunk, extent / threads_for_each_row);
  const Dim work = std::min(repeated_work(nest, loop), extent);
  const auto length = static_cast<Dim>(std::bit_floor<uint64_t>(std::max(usual, 4 * work)));
  return extent >= kFewestChunks * length ? std::optional(length) : std::nullopt;
}

}  // namespace thor::cuda
