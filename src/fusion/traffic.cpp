#include "fusion/traffic.h"

#include <algorithm>
#include <map>

#include "support/arithmetic.h"

namespace thor {
namespace {

using kernel::Expr;
using kernel::ExprKind;

double operations(const kernel::Expressions& exprs, const Expr& expr) {
  if (expr.kind == ExprKind::Reduce)
    return static_cast<double>(exprs.iterations(expr.loops | kernel::only(expr.range.loop)));
  const bool computes = expr.kind == ExprKind::Scan || (expr.kind == ExprKind::Elementwise && expr.op != Op::Cast);
  return computes ? static_cast<double>(exprs.iterations(expr.loops)) : 0;
}

}  // namespace

void count_traffic(const std::vector<kernel::Nest>& sections, const std::vector<PlannedBuffer>& buffers,
                   PlannedKernel& kernel) {
  std::map<BufferId, double> read;
  std::map<BufferId, double> written;
  double flops = 0;
  for (const kernel::Nest& nest : sections) {
    const auto touched = [&](const kernel::Index& index) {
      return static_cast<double>(nest.exprs.iterations(nest.exprs.loops(index)));
    };
    for (kernel::ExprId id = 0; id < nest.exprs.size(); ++id) {
      const Expr& expr = nest.exprs[id];
      if (expr.kind == ExprKind::Load) read[expr.memory.id] += touched(expr.index);
      flops += operations(nest.exprs, expr);
    }
    for (const kernel::Store& store : nest.stores) written[store.memory.id] += touched(store.index);
  }
  const auto record = [&](const std::map<BufferId, double>& elements, std::vector<BufferId>& ids,
                          std::vector<int64_t>& bytes) {
    for (const auto& [id, count] : elements) {
      ids.push_back(id);
      bytes.push_back(std::min(saturated(count), buffers[id].type.size()) * size_of(buffers[id].type.dtype));
      kernel.bytes_moved += bytes.back();
    }
  };
  record(read, kernel.reads, kernel.bytes_read);
  record(written, kernel.writes, kernel.bytes_written);
  kernel.flops = saturated(flops);
}

}  // namespace thor
