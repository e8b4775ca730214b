// Arithmetic that treats each field of a record alike, such as `pixels * gains`, needs no shuffles: a vector can hold
// the fields as they lie in memory, if what differs between them is laid out to match before the loop.

#include <algorithm>
#include <map>

#include "cpu/schedule/vector_access.h"
#include "kernel/elementwise.h"

namespace thor::cpu {
namespace {

using kernel::Expr;
using kernel::ExprKind;

using Fields = std::vector<ExprId>;

Fields operands_at(const kernel::Expressions& exprs, const Fields& fields, size_t position) {
  Fields operands;
  for (const ExprId field : fields) operands.push_back(exprs[field].operands[position]);
  return operands;
}

}  // namespace

bool VectorAccess::is_same_in_every_lane(const Fields& fields) const {
  return std::ranges::none_of(fields,
                              [&](ExprId id) { return kernel::contains(exprs[id].loops, vector_binding()->loop); });
}

bool VectorAccess::are_alike(const Fields& fields, std::set<Fields>& seen) const {
  if (!seen.insert(fields).second) return true;
  const Expr& first = exprs[fields[0]];
  const auto all = [&](const auto& matches) {
    for (Dim k = 0; k < std::ssize(fields); ++k) {
      const Expr& expr = exprs[fields[k]];
      if (expr.dtype != first.dtype || !matches(expr, k)) return false;
    }
    return true;
  };
  if (is_same_in_every_lane(fields)) {
    // Some operations need a literal as such, and lanes of bools have no shuffle instruction.
    const bool is_one = std::ranges::count(fields, fields[0]) == std::ssize(fields);
    return is_one ||
           (first.dtype != DType::Bool && all([](const Expr& expr, Dim) { return expr.kind != ExprKind::Literal; }));
  }
  if (first.kind == ExprKind::Load) {
    return lane_stride(first.index) == std::ssize(fields) && all([&](const Expr& expr, Dim k) {
             return expr.kind == ExprKind::Load && expr.operands.empty() && expr.memory == first.memory &&
                    expr.index == first.index + k;
           });
  }
  if (!all([&](const Expr& expr, Dim) { return expr.kind == ExprKind::Elementwise && expr.op == first.op; }))
    return false;
  for (size_t position = 0; position < first.operands.size(); ++position)
    if (!are_alike(operands_at(exprs, fields, position), seen)) return false;
  return true;
}

Value VectorAccess::as_in_memory(const Fields& fields, int piece, std::map<Fields, Value>& known) {
  if (const auto found = known.find(fields); found != known.end()) return found->second;
  const Expr& first = exprs[fields[0]];
  const auto count = static_cast<int>(fields.size());
  Value result;
  if (is_same_in_every_lane(fields)) {
    const bool is_one = std::ranges::count(fields, fields[0]) == count;
    result = is_one ? value(fields[0]) : interleave(fields, piece);
  } else if (first.kind == ExprKind::Load) {
    if (piece == 0 && lookahead.loads)
      prefetch(fields[0], prefetch_distance(first.index, first.dtype), lookahead.level);
    const Value offset = builder.add(first_offset(first.index), builder.integer(Dim{piece} * lanes()));
    result = builder.load(parameters.buffer(first.memory, first.dtype), offset, lanes(), piece_mask(piece, count, 0));
  } else {
    std::vector<Value> operands;
    for (size_t position = 0; position < first.operands.size(); ++position)
      operands.push_back(as_in_memory(operands_at(exprs, fields, position), piece, known));
    result = elementwise(builder, first.op, first.dtype, operands);
  }
  return known[fields] = result;
}

std::vector<Value> VectorAccess::record_pieces(const StoreGroup& stores) {
  Fields fields;
  for (const kernel::Store* store : stores) fields.push_back(store->value);
  std::set<Fields> seen;
  const bool is_direct = fields.size() > 1 && !is_known(fields[0]) && are_alike(fields, seen);
  std::vector<Value> pieces;
  for (int piece = 0; piece < std::ssize(fields); ++piece) {
    std::map<Fields, Value> known;
    pieces.push_back(
        builder.splat(is_direct ? as_in_memory(fields, piece, known) : interleave(fields, piece), lanes()));
  }
  return pieces;
}

}  // namespace thor::cpu
