#pragma once

#include <vector>

#include "nest/nest.h"

namespace thor::cpu {

/// Where the guards of padding all hold. The main loop runs only there and tests none; the borders are the tail's.
struct Interior {
  std::vector<kernel::ExprId> guards;  ///< `NonNegative`, with a short stride along the vector row.
  std::vector<kernel::ExprId> truths;  ///< Those, and what follows from them.
};

/// Empty unless some guard differs from lane to lane.
Interior find_interior(const kernel::Nest& nest, kernel::LoopId vector_row);

}  // namespace thor::cpu
