#include "nest/join_rows.h"

#include "nest/rewriter.h"

namespace thor::kernel {

Nest join_rows(const Nest& nest, LoopId outer, LoopId inner) {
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

}  // namespace thor::kernel
