#include "cuda/contraction/operand.h"

#include <algorithm>
#include <optional>

#include "cuda/contraction/fused_part.h"
#include "cuda/contraction/matrix.h"
#include "nest/contraction.h"
#include "support/format.h"

namespace thor::cuda {

using namespace kernel;

namespace {

constexpr int kLineAxis = 1;
constexpr int kDepthAxis = 2;
constexpr int kSmallestCopyBytes = 4;
constexpr double kSectorBytes = 32;

/// An expression that is `load` wherever all of `masks` keep it, and zero elsewhere.
struct Copy {
  ExprId load = kNoExpr;
  std::vector<Mask> masks;
};

bool is_zero(const Expr& expr) {
  return (expr.kind == ExprKind::Literal || expr.kind == ExprKind::Uniform) && expr.number == 0;
}

std::optional<Copy> as_copy(const Expressions& exprs, ExprId id, DType element) {
  Copy copy;
  while (exprs[id].kind == ExprKind::Elementwise && exprs[id].op == Op::Where) {
    const std::vector<ExprId>& operands = exprs[id].operands;
    const bool keeps = is_zero(exprs[operands[2]]);
    if (!keeps && !is_zero(exprs[operands[1]])) return std::nullopt;
    copy.masks.push_back({operands[0], keeps});
    id = operands[keeps ? 1 : 2];
  }
  if (exprs[id].kind != ExprKind::Load || !has_same_bits(exprs[id].dtype, element)) return std::nullopt;
  copy.load = id;
  for (const ExprId guard : exprs[id].operands) copy.masks.push_back({guard});
  return copy;
}

/// The axis along which neighbouring threads touch the fewest sectors of `load`.
int contiguous_axis(const Expressions& exprs, ExprId load, const Space& space) {
  const auto sectors_per_element = [&](const Axis& axis) {
    if (axis.empty() || load == kNoExpr) return 2.0;
    const double bytes =
        static_cast<double>(step_size(exprs, exprs[load].index, axis.back())) * size_of(exprs[load].dtype);
    return std::min(bytes / kSectorBytes, 1.0) + 1 / static_cast<double>(exprs.extent(axis.back()));
  };
  return sectors_per_element(space[kLineAxis]) < sectors_per_element(space[kDepthAxis]) ? kLineAxis : kDepthAxis;
}

int widest_access(const Expressions& exprs, ExprId id, const Axis& axis, DType element) {
  if (id == kNoExpr || axis.empty() || !exprs[id].memory.aligned) return 1;
  const int most = kChunkBytes / std::max(size_of(exprs[id].dtype), size_of(element));
  return aligned_run(exprs, exprs[id].index, axis.back(), most);
}

std::string traits_of(int axis, int lanes, bool is_copied) {
  return format("  static constexpr bool kAlongDepth = {}, kCopied = {};\n  static constexpr int kLanes = {};\n",
                int{axis == kDepthAxis}, int{is_copied}, lanes);
}

/// `lanes` must not straddle the edge of a mask.
Part copied_part(std::string_view name, const Nest& nest, const Copy& copy, const Space& space, int axis, int lanes,
                 const CompileOptions& options) {
  const Expr& load = nest.exprs[copy.load];
  FusedPart part(nest, options, space, axis, 1);
  Builder& builder = part.instructions();
  const Value offset = builder.convert(part.offsets(load.index), DType::I64);
  const Value present = builder.convert(part.is_kept_by(copy.masks), DType::I64);
  part.reply(builder.shuffle(offset, present, {0, 1}), 2);  // A `Location`.
  Part made = part.finish(name, "locate", traits_of(axis, lanes, true) + "  const void* data;\n");
  made.arguments.insert(made.arguments.begin(), {Argument::Kind::Buffer, load.memory.id});
  return made;
}

Part computed_part(std::string_view name, const Nest& nest, ExprId value, DType element, const Space& space, int axis,
                   int lanes, const CompileOptions& options) {
  FusedPart part(nest, options, space, axis, lanes);
  Builder& builder = part.instructions();
  const Value converted = part.cast(part.value(value), element);
  part.reply(builder.select(part.is_kept_by({}), converted, builder.constant({element, 0})), lanes);
  return part.finish(name, "compute", traits_of(axis, lanes, false));
}

}  // namespace

Operand make_operand(std::string_view name, const Nest& nest, ExprId value, const Space& space, const Math& math,
                     const CompileOptions& options) {
  const Expressions& exprs = nest.exprs;
  value = without_widening(exprs, value);
  const std::optional<Copy> copy = math.copies_async ? as_copy(exprs, value, math.element) : std::nullopt;
  const ExprId load = copy ? copy->load : main_load(nest, value);
  const int axis = contiguous_axis(exprs, load, space);
  const int lanes = widest_access(exprs, load, space[axis], math.element);

  if (copy && copy->masks.empty()) {
    const int chunk = kChunkBytes / size_of(math.element);
    if (auto arguments = matrix_arguments(exprs, exprs[load].memory, exprs[load].index, space, axis, chunk))
      return {{format("Matrix<{}, {}>", math.element, int{axis == kDepthAxis}), *std::move(arguments)}, chunk, true};
  }
  if (copy) {
    const auto cuts_runs = [&](const Mask& mask) { return contains(exprs[mask.condition].loops, space[axis].back()); };
    const int run = lanes > 1 && std::ranges::any_of(copy->masks, cuts_runs) ? 1 : lanes;
    if (run * size_of(math.element) >= kSmallestCopyBytes)
      return {copied_part(name, nest, *copy, space, axis, run, options), run, true};
  }
  return {computed_part(name, nest, value, math.element, space, axis, lanes, options), lanes, false};
}

}  // namespace thor::cuda
