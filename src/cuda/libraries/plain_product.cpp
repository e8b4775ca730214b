#include "cuda/libraries/plain_product.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "nest/contraction.h"
#include "nest/reads.h"

namespace thor::cuda {

using namespace kernel;

namespace {

struct Loops {
  std::optional<LoopId> batch;
  LoopId rows;
  LoopId columns;
};

std::optional<Matrix> as_matrix(const Expressions& exprs, Memory memory, const Index& index, DType dtype, Loops loops) {
  if (!is_affine(exprs, index)) return std::nullopt;
  const bool transposed = exprs.stride(index, loops.rows) != 1;
  if (transposed) std::swap(loops.rows, loops.columns);
  Matrix matrix = {.buffer = memory.id,
                   .start = index.offset,
                   .rows = exprs.extent(loops.rows),
                   .columns = exprs.extent(loops.columns),
                   .column_stride = *exprs.stride(index, loops.columns),
                   .batch_stride = loops.batch ? *exprs.stride(index, *loops.batch) : 0,
                   .transposed = transposed};
  if (exprs.stride(index, loops.rows) != 1 || matrix.column_stride < matrix.rows || matrix.batch_stride < 0 ||
      std::max(matrix.column_stride, matrix.columns) > std::numeric_limits<int32_t>::max())
    return std::nullopt;
  const Dim steps = std::gcd(matrix.start, std::gcd(matrix.column_stride, matrix.batch_stride));
  matrix.alignment = memory.aligned ? std::gcd(16, steps * size_of(dtype)) : size_of(dtype);
  return matrix;
}

}  // namespace

std::optional<PlainProduct> find_plain_product(const Nest& nest) {
  const Expressions& exprs = nest.exprs;
  std::optional<Contraction> product = find_contraction(nest);
  if (!product || nest.stores.size() != 1 || product->batch.size() > 1 || product->left_only.size() != 1 ||
      product->right_only.size() != 1 || product->summed.size() != 1)
    return std::nullopt;
  const Store& store = nest.stores[0];
  const Expr& stored = exprs[store.value];
  const DType dtype = stored.dtype;
  const bool rounds = stored.kind == ExprKind::Elementwise && stored.op == Op::Cast && is_half(dtype);
  if ((rounds ? stored.operands[0] : store.value) != product->sum || !is_float(dtype) ||
      exprs[product->sum].dtype != accumulator_of(dtype))
    return std::nullopt;

  // BLAS cannot transpose the result, but a row-major one is the product of the transposes in the other order.
  if (exprs.stride(store.index, product->left_only[0]) != 1) product = product->swapped();
  const std::optional<LoopId> batch = product->batch.empty() ? std::nullopt : std::optional(product->batch[0]);
  const auto operand = [&](ExprId id, LoopId rows, LoopId columns) -> std::optional<Matrix> {
    const Expr& load = exprs[without_widening(exprs, id)];
    if (load.kind != ExprKind::Load || !load.operands.empty() || load.dtype != dtype || load.memory.written)
      return std::nullopt;
    return as_matrix(exprs, load.memory, load.index, dtype, {batch, rows, columns});
  };
  const LoopId rows = product->left_only[0];
  const LoopId columns = product->right_only[0];
  const std::optional<Matrix> a = operand(product->left, rows, product->summed[0]);
  const std::optional<Matrix> b = operand(product->right, product->summed[0], columns);
  const std::optional<Matrix> result = as_matrix(exprs, store.memory, store.index, dtype, {batch, rows, columns});
  if (!a || !b || !result || result->transposed) return std::nullopt;
  return PlainProduct{dtype, batch ? exprs.extent(*batch) : 1, *a, *b, *result};
}

}  // namespace thor::cuda
