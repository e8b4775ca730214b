#pragma once

#include <optional>
#include <vector>

#include "nest/nest.h"

// What a nest asks of memory, which is what decides its layout on a GPU.

namespace thor::cuda {

inline constexpr int kWidestAccessBytes = 16;

struct Access {
  kernel::ExprId load = kernel::kNoExpr;  ///< `kNoExpr` for a store.
  kernel::Memory memory;
  DType dtype = DType::F32;
  kernel::Index index;
  double bytes = 0;                       ///< Over the whole nest.
  bool is_major = false;                  ///< About as large as the largest.
  std::optional<kernel::LoopId> fastest;  ///< The loop that takes the smallest steps through it.
};

std::vector<Access> accesses_of(const kernel::Nest& nest);

/// The loops of reductions and stores inside a row, with repeats.
std::vector<kernel::LoopId> inner_loops(const kernel::Nest& nest);

/// The largest power of two, up to `lanes`, that divides `index` whenever `lanes` divides the counter of `loop`.
int common_factor(const kernel::Expressions& exprs, const kernel::Index& index, kernel::LoopId loop, int lanes);

/// How many consecutive iterations of `loop` a thread should take: the most for which every major access that moves
/// with the loop is one aligned access. Otherwise one, so that neighbouring threads touch neighbouring elements.
int vector_lanes(const kernel::Nest& nest, const std::vector<Access>& accesses, kernel::LoopId loop);

/// The size, in additions, of the code that depends on any of `loops`.
int code_cost(const kernel::Nest& nest, kernel::LoopSet loops);

/// Whether every counter and index fits in an int32, with room for the idle threads that run past the end.
bool has_narrow_indices(const kernel::Nest& nest);

}  // namespace thor::cuda
