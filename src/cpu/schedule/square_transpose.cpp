#include "cpu/schedule/square_transpose.h"

#include <numeric>
#include <utility>

namespace thor::cpu {

using kernel::Value;

std::vector<Value> transpose_squares(kernel::Builder& builder, std::vector<Value> rows) {
  const auto side = static_cast<int>(rows.size());
  const int width = builder.type(rows[0]).lanes;
  for (int round = 1; round < side; round *= 2) {
    std::vector<Value> next;
    for (int row = 0; row < side; ++row) {
      std::vector<int64_t> lanes(width);
      for (int lane = 0; lane < width; ++lane)
        lanes[lane] = lane % 2 * width + lane / side * side + row % 2 * side / 2 + lane % side / 2;
      next.push_back(builder.shuffle(rows[row / 2], rows[row / 2 + side / 2], std::move(lanes)));
    }
    rows = std::move(next);
  }
  return rows;
}

Value concatenate(kernel::Builder& builder, std::vector<Value> pieces) {
  for (; pieces.size() > 1; pieces.resize(pieces.size() / 2)) {
    std::vector<int64_t> both(2 * static_cast<size_t>(builder.type(pieces[0]).lanes));
    std::iota(both.begin(), both.end(), 0);
    for (size_t k = 0; 2 * k < pieces.size(); ++k) pieces[k] = builder.shuffle(pieces[2 * k], pieces[2 * k + 1], both);
  }
  return pieces[0];
}

}  // namespace thor::cpu
