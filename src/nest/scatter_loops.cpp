#include "nest/scatter_loops.h"

#include "support/error.h"

namespace thor::kernel {

void ScatterLoops::at_rows(std::span<const LoopId> rows, Value number, const std::function<void()>& body) {
  if (rows.empty()) return body();
  const LoopId inner = rows.back();
  const Value outer = rows.size() > 1 ? builder.apply(Opcode::Div, {number, extent(inner)}) : builder.integer(0);
  at_rows(rows.first(rows.size() - 1), outer, [&] {
    bind({inner, builder.sub(number, builder.mul(outer, extent(inner)))});
    body();
    unbind();
  });
}

void ScatterLoops::in_order(const std::function<void()>& body, size_t depth) {
  if (depth == target().loops.size()) return body();
  const LoopId loop = target().loops[depth].loop;
  builder.loop(builder.integer(0), extent(loop), builder.integer(1), [&](Value counter) {
    bind({loop, counter});
    in_order(body, depth + 1);
    unbind();
  });
}

void ScatterLoops::run_reduction(ExprId) { throw InternalError("a scatter holds no reduction"); }

Value ScatterLoops::step_scan(ExprId) { throw InternalError("a scatter holds no scan"); }

}  // namespace thor::kernel
