// A gather costs a load and a shuffle for each lane. Where several fields of the records that it picks are used, one
// load takes each record whole, and a transposition sorts out the fields.

#include <bit>
#include <utility>

#include "cpu/schedule/section.h"
#include "cpu/schedule/square_transpose.h"
#include "nest/reads.h"

namespace thor::cpu {
namespace {

constexpr int kMostFields = 4;

/// The loads of the consecutive elements that are read together with `id`, in order.
std::vector<ExprId> fields_around(const kernel::Expressions& exprs, ExprId id) {
  Dim before = 0;
  while (neighbour_of(exprs, exprs[id], -before - 1)) ++before;
  std::vector<ExprId> fields;
  for (Dim k = 0; k < kMostFields; ++k) {
    const std::optional<ExprId> field = neighbour_of(exprs, exprs[id], k - before % kMostFields);
    if (!field) break;
    fields.push_back(*field);
  }
  return fields;
}

}  // namespace

Value Section::gather_record(ExprId id) {
  const kernel::Expr& expr = exprs[id];
  if (!expr.operands.empty() || active_lanes() || expr.memory.written || size_of(expr.dtype) < 4) return {};
  if ((expr.loops & limited_loops(nest)) != 0) return {};
  const std::vector<ExprId> fields = fields_around(exprs, id);
  const auto side = static_cast<int>(std::bit_ceil(fields.size()));
  const bool is_masked = std::ssize(fields) < side;
  if (side == 1 || side > lanes() || (is_masked && !vectorization_.has_masked_loads())) return {};

  // Loading each offset back is quicker than taking it out of its lane.
  const Value starts = builder.splat(offsets(exprs[fields[0]].index), lanes());
  const Value stored = reserve_scratch(builder.type(starts).dtype, lanes());
  builder.store(stored, builder.integer(0), starts);
  const Value buffer = parameters.buffer(expr.memory, expr.dtype);
  const Value count = builder.integer(std::ssize(fields), DType::I32);
  const Value mask = is_masked ? builder.less(builder.ramp({DType::I32, side}), count) : Value{};
  std::vector<std::vector<Value>> records(side);
  for (int lane = 0; lane < lanes(); ++lane)
    records[lane % side].push_back(builder.load(buffer, builder.load(stored, builder.integer(lane), 1), side, mask));
  std::vector<Value> rows;
  for (const std::vector<Value>& side_by_side : records) rows.push_back(concatenate(builder, side_by_side));
  rows = transpose_squares(builder, std::move(rows));

  Value wanted;
  for (size_t k = 0; k < fields.size(); ++k) {
    if (fields[k] == id) {
      wanted = rows[k];
    } else if (!is_known(fields[k])) {
      define(fields[k], rows[k]);
    }
  }
  return wanted;
}

}  // namespace thor::cpu
