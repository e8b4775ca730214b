#include "cuda/contraction/epilogue.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "cuda/contraction/fused_part.h"
#include "cuda/contraction/matrix.h"
#include "support/format.h"

namespace thor::cuda {

using namespace kernel;

namespace {

constexpr int kColumnAxis = 2;

int most_lanes(const Math& math) { return kChunkBytes / size_of(math.sum()); }

/// Whether `id` is `sum`, rounded at most to the dtype of the operands.
bool is_plain(const Expressions& exprs, ExprId id, ExprId sum, const Math& math) {
  const Expr& expr = exprs[id];
  const bool is_rounded = expr.kind == ExprKind::Elementwise && expr.op == Op::Cast && expr.operands[0] == sum;
  return (id == sum || (is_rounded && is_half(expr.dtype))) && has_same_bits(expr.dtype, math.element);
}

}  // namespace

Epilogue idle_epilogue(const Math& math) {
  return {{format("Result<{}>", math.element), std::vector<Argument>(4)}, most_lanes(math)};
}

Epilogue make_epilogue(const Nest& nest, ExprId sum, const Space& space, const Math& math,
                       const CompileOptions& options) {
  const Expressions& exprs = nest.exprs;
  const Store& first = nest.stores.front();
  if (nest.stores.size() == 1 && is_plain(exprs, first.value, sum, math)) {
    Epilogue plain = idle_epilogue(math);
    if (auto arguments = matrix_arguments(exprs, first.memory, first.index, space, kColumnAxis, plain.lanes)) {
      plain.part.arguments = *std::move(arguments);
      return plain;
    }
  }

  const Axis& columns = space[kColumnAxis];
  const bool has_runs = !columns.empty() && first.memory.aligned;
  const int lanes = has_runs ? aligned_run(exprs, first.index, columns.back(), most_lanes(math)) : 1;
  FusedPart part(nest, options, space, kColumnAxis, lanes);
  part.receive(sum, math.sum());
  std::vector<Value> values;
  for (const Store& store : nest.stores) values.push_back(part.value(store.value));
  for (size_t k = 0; k < values.size(); ++k) part.store(nest.stores[k], values[k]);
  return {part.finish("Epilogue", "finish", format("  static constexpr int kLanes = {};\n", lanes)), lanes};
}

}  // namespace thor::cuda
