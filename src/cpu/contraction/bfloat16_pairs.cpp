#include "cpu/contraction/bfloat16_pairs.h"

#include "nest/rewriter.h"

namespace thor::cpu {

using kernel::ExprId;

std::optional<PairedProduct> pair_bfloat16(const kernel::Nest& nest, const kernel::Contraction& product) {
  const ExprId left = without_widening(nest.exprs, product.left);
  const ExprId right = without_widening(nest.exprs, product.right);
  const kernel::LoopId depth = product.summed.back();
  const Dim extent = nest.exprs.extent(depth);
  if (nest.exprs[left].dtype != DType::BF16 || nest.exprs[right].dtype != DType::BF16 || extent % 2 != 0 ||
      extent == 2 || nest.exprs.loop_count() == kernel::kMaxLoops)
    return std::nullopt;

  PairedProduct paired{nest, product};
  kernel::Expressions& exprs = paired.nest.exprs;
  const kernel::LoopId pairs = paired.product.summed.back() = exprs.add_loop(extent / 2);
  const auto bits_of = [&](ExprId operand, Dim half) {
    kernel::Rewriter rewriter(nest, paired.nest);
    rewriter.replace(depth, {{pairs}, exprs.counter(pairs) * 2 + half});
    rewriter.copy({.value = operand});
    const ExprId element = paired.nest.stores.back().value;
    paired.nest.stores.pop_back();
    return exprs.elementwise(Op::Cast, DType::U32, {exprs.elementwise(Op::Bitcast, DType::U16, {element})});
  };
  const auto pair_of = [&](ExprId operand) {
    const ExprId low = bits_of(operand, 0);
    const ExprId sixteen = exprs.literal(Scalar::from_int(DType::U32, 16));
    const ExprId high = exprs.elementwise(Op::ShiftLeft, DType::U32, {bits_of(operand, 1), sixteen});
    return exprs.elementwise(Op::Bitcast, DType::F32, {exprs.elementwise(Op::Or, DType::U32, {low, high})});
  };
  paired.product.left = pair_of(left);
  paired.product.right = pair_of(right);
  return paired;
}

}  // namespace thor::cpu
