#pragma once

#include <functional>
#include <vector>

#include "cpu/schedule/vectorization.h"

namespace thor::cpu {

/// Of `computed`, the expressions that a pass over `range` evaluates, those worth keeping in scratch memory for the
/// passes over it that are still to come: they are dearer to compute again than to store and load.
/// `is_done` says whether a reduction has run or is in this pass, and `kept` lists what earlier passes kept.
std::vector<ExprId> worth_keeping(const Nest& nest, const kernel::Range& range, const std::vector<ExprId>& computed,
                                  const std::vector<ExprId>& kept, const std::function<bool(ExprId)>& is_done,
                                  const std::function<int(ExprId)>& cost_of);

}  // namespace thor::cpu
