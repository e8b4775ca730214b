#include "cuda/routines/plain.h"

#include <algorithm>
#include <bit>

#include "cuda/routines/scan.h"
#include "cuda/schedule/layout.h"
#include "nest/reads.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// Beyond this, the wide accesses of a generated kernel are worth compiling it.
constexpr Dim kMostPartialResults = 1 << 20;
constexpr int kTermsOfThread = 4;
constexpr int kSmallestBlock = 128;
constexpr int kLargestBlock = 1024;

/// `target = cast(combination(cast(load)))`, where either cast may be absent.
struct Plain {
  const Expr& load;
  const Expr& combination;
  DType result;
  RowArrays arrays;
};

const Expr& without_cast(const Expressions& exprs, ExprId id) {
  const Expr& expr = exprs[id];
  return expr.kind == ExprKind::Elementwise && expr.op == Op::Cast ? exprs[expr.operands[0]] : expr;
}

std::optional<Plain> find_plain(const Nest& nest) {
  const Expressions& exprs = nest.exprs;
  if (nest.stores.size() != 1) return std::nullopt;
  const Store& store = nest.stores[0];
  const Expr& combination = without_cast(exprs, store.value);
  const bool scans = combination.kind == ExprKind::Scan;
  if ((!scans && combination.kind != ExprKind::Reduce) || combination.range.limit) return std::nullopt;
  if (store.loops != (scans ? std::vector{combination.range} : std::vector<Range>{})) return std::nullopt;
  const Expr& load = without_cast(exprs, combination.operands[0]);
  if (load.kind != ExprKind::Load || !load.operands.empty()) return std::nullopt;

  if (!is_affine(exprs, load.index) || !is_affine(exprs, store.index)) return std::nullopt;
  const auto axis_of = [&](LoopId loop) {
    return StridedRows::Axis{exprs.extent(loop), *exprs.stride(load.index, loop), *exprs.stride(store.index, loop)};
  };
  StridedRows rows = {
      .along = axis_of(combination.range.loop), .source_start = load.index.offset, .target_start = store.index.offset};
  for (const LoopId loop : nest.rows) rows.across.push_back(axis_of(loop));
  rows.simplify();
  const RowArrays arrays = {{Argument::Kind::Buffer, load.memory.id}, {Argument::Kind::Buffer, store.memory.id}, rows};
  return Plain{load, combination, exprs[store.value].dtype, arrays};
}

std::optional<Schedule> schedule_scan(const Architecture& gpu, const Plain& scan) {
  const DType sum = scan.combination.dtype;
  DType in = scan.load.dtype;
  DType out = scan.result;
  if (scan.combination.reduction != Reduction::Sum || accumulator_of(out) != sum) return std::nullopt;
  if (is_float(sum)) {
    if (in != out || size_of(in) == 1) return std::nullopt;
  } else {
    if (is_float(in) || (size_of(sum) != 8 && (size_of(sum) != 4 || size_of(in) != 4))) return std::nullopt;
    out = unsigned_like(out);
    if (size_of(in) == size_of(out)) in = out;
  }
  Schedule schedule = {.method = "plain scan"};
  for (const RowArrays& slab : slabs_of(scan.arrays)) add_scan(schedule, gpu, slab, in, out);
  return schedule;
}

/// The arguments of `Reduce`, if it suits.
std::optional<std::string> reduce_arguments(Reduction reduction, DType in, DType out) {
  if (reduction == Reduction::Sum) {
    if (is_float(in) && (in == out || (in == DType::F32 && is_half(out)))) return format("Add, {}, {}", in, out);
    if (in == out && size_of(in) == 8) return "Add, u64, u64";
  } else if ((reduction == Reduction::Max || reduction == Reduction::Min) && in == out) {
    const DType dtype = in == DType::Bool ? DType::U8 : in;
    if (accumulator_of(dtype) == dtype)
      return format("{}, {}, {}", reduction == Reduction::Max ? "Maximum" : "Minimum", dtype, dtype);
  }
  return std::nullopt;
}

std::optional<Schedule> schedule_final_stage(const Architecture& gpu, const Plain& reduction) {
  const StridedRows& all = reduction.arrays.rows;
  const std::optional<std::string> types =
      reduce_arguments(reduction.combination.reduction, reduction.load.dtype, reduction.result);
  if (!types || !reduction.load.memory.partial || reduction.load.dtype != reduction.combination.dtype ||
      all.count() * all.along.extent > kMostPartialResults)
    return std::nullopt;

  const int side_by_side = rows_side_by_side(all, kWarpSize);
  const bool across = side_by_side > 1;
  const int team_size = threads_for(all.along.extent / kTermsOfThread, kLargestBlock / side_by_side);
  const int block_size = std::max(team_size * side_by_side, kSmallestBlock);
  Schedule schedule = {.method = "final stage of a split reduction"};
  for (const RowArrays& slab : slabs_of(reduction.arrays)) {
    ArgumentList arguments;
    arguments.source(slab).target(slab).rows(slab).add(std::countr_zero<unsigned>(team_size)).add(across);
    const Launch launch = {.tasks = ceil_div(slab.rows.count(), block_size / team_size), .block_size = block_size};
    schedule.stages.push_back(gpu.stage({"reduce.cuh", format("Reduce<{}>", *types)}, arguments.slots(), launch));
  }
  return schedule;
}

}  // namespace

std::optional<Schedule> schedule_if_plain(const Architecture& gpu, const Nest& nest) {
  const std::optional<Plain> plain = find_plain(nest);
  if (!plain) return std::nullopt;
  return plain->combination.kind == ExprKind::Scan ? schedule_scan(gpu, *plain) : schedule_final_stage(gpu, *plain);
}

}  // namespace thor::cuda
