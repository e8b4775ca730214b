#include "cuda/schedule/flatten_rows.h"

#include "cuda/schedule/vectors.h"
#include "nest/join_rows.h"

namespace thor::cuda {

using namespace kernel;

namespace {

int widest_lanes(const Nest& nest) { return aligned_lanes(nest, accesses_of(nest), nest.rows.back()); }

}  // namespace

std::optional<Nest> flatten_rows(const Nest& nest) {
  if (nest.rows.size() < 2 || !inner_loops(nest).empty()) return std::nullopt;
  std::optional<Nest> best;
  int best_lanes = widest_lanes(nest);
  for (Nest joined = nest; joined.rows.size() > 1;) {
    joined = join_rows(joined, joined.rows[joined.rows.size() - 2], joined.rows.back());
    if (const int lanes = widest_lanes(joined); lanes > best_lanes) {
      best = joined;
      best_lanes = lanes;
    }
  }
  return best;
}

}  // namespace thor::cuda
