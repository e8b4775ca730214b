#include "cpu/schedule/square_transpose.h"

#include <utility>

namespace thor::cpu {

using kernel::Value;

std::vector<Value> transpose_square(kernel::Builder& builder, std::vector<Value> rows) {
  const auto side = static_cast<int>(rows.size());
  for (int round = 1; round < side; round *= 2) {
    std::vector<Value> next;
    for (int row = 0; row < side; ++row) {
      std::vector<int64_t> lanes(side);
      for (int lane = 0; lane < side; ++lane) lanes[lane] = lane % 2 * side + row % 2 * side / 2 + lane / 2;
      next.push_back(builder.shuffle(rows[row / 2], rows[row / 2 + side / 2], std::move(lanes)));
    }
    rows = std::move(next);
  }
  return rows;
}

}  // namespace thor::cpu
