#include "cuda/schedule/flatten_rows.h"

#include "cuda/schedule/vectors.h"
#include "nest/rewriter.h"

namespace thor::cuda {

using namespace kernel;

namespace {

Nest join_last_rows(const Nest& nest) {
  const LoopId inner = nest.rows.back();
  const LoopId outer = nest.rows[nest.rows.size() - 2];
  const Dim length = nest.exprs.extent(inner);
  Nest joined = blank_like(nest);
  joined.exprs.set_extent(inner, nest.exprs.extent(outer) * length);
  const Index counter = joined.exprs.counter(inner);
  const Index quotient = joined.exprs.quotient(counter, length);
  Rewriter rewriter(nest, joined);
  rewriter.replace(outer, {{}, quotient});
  rewriter.replace(inner, {{inner}, counter - quotient * length});
  rewriter.copy_all();
  return compact(joined);
}

int widest_lanes(const Nest& nest) { return aligned_lanes(nest, accesses_of(nest), nest.rows.back()); }

}  // namespace

std::optional<Nest> flatten_rows(const Nest& nest) {
  if (nest.rows.size() < 2 || !inner_loops(nest).empty()) return std::nullopt;
  std::optional<Nest> best;
  int best_lanes = widest_lanes(nest);
  for (Nest joined = nest; joined.rows.size() > 1;) {
    joined = join_last_rows(joined);
    if (const int lanes = widest_lanes(joined); lanes > best_lanes) {
      best = joined;
      best_lanes = lanes;
    }
  }
  return best;
}

}  // namespace thor::cuda
