#include "cpu/contraction/turned_operand.h"

#include "nest/rewriter.h"
#include "nest/transforms.h"

namespace thor::cpu {
namespace {

constexpr Dim kFewestColumns = 640;
/// A smaller operand is packed from the cache.
constexpr Dim kFewestElements = 1 << 17;

}  // namespace

bool repays_turning_once(const ProductTiling& tiling) {
  return tiling.left_packing == Packing::Panels && tiling.left.is_plain && tiling.columns() >= kFewestColumns &&
         tiling.rows() * tiling.depth() >= kFewestElements;
}

kernel::Nest turn_left_operand(kernel::Nest& nest, kernel::Contraction& product) {
  std::vector<kernel::LoopId> loops;
  kernel::Index place;
  for (const std::vector<kernel::LoopId>* part : {&product.batch, &product.left_only, &product.summed}) {
    for (const kernel::LoopId loop : *part) {
      place = place * nest.exprs.extent(loop) + nest.exprs.counter(loop);
      loops.push_back(loop);
    }
  }
  const kernel::Nest copy{nest.exprs, loops, {{{kTurnedBuffer, true, true}, place, product.left}}};
  product.left = nest.exprs.load({kTurnedBuffer, true}, nest.exprs[product.left].dtype, place, kernel::kNoExpr);
  return merge_loops(compact(copy));
}

}  // namespace thor::cpu
