#include "cpu/contraction/microkernel.h"

#include <algorithm>

namespace thor::cpu {
namespace {

/// Narrow integers get no more, so that a square of vectors can still be transposed in registers.
constexpr int kMostLanes = 16;

}  // namespace

double RegisterTile::efficiency() const {
  // Each cycle starts two multiplications and two loads, and a sum is ready for the next after four.
  const double sums = rows * vectors;
  const double loads = rows + vectors;
  return sums / std::max({sums + 0.15 * loads, 1.3 * loads, 9.0});
}

std::vector<RegisterTile> register_tiles(Isa isa, DType dtype) {
  const int lanes = std::min(vector_bytes(isa) / size_of(dtype), kMostLanes);
  if (isa == Isa::Avx512 || isa == Isa::Neon)
    return {{6, 4, lanes}, {4, 4, lanes}, {8, 3, lanes}, {8, 2, lanes}, {8, 1, lanes}};
  // Sixteen registers, of which a separate multiplication takes one more.
  if (features(isa).fma && is_float(dtype)) return {{6, 2, lanes}, {4, 2, lanes}, {8, 1, lanes}};
  return {{4, 2, lanes}, {8, 1, lanes}};
}

std::vector<Value> multiply_tile(kernel::Builder& builder, RegisterTile tile, const TileProduct& product) {
  const Matrix& left = product.left;
  const Matrix& right = product.right;
  const Prefetch& prefetch = product.prefetch;
  const DType dtype = builder.type(right.buffer).dtype;
  std::vector<Value> sums(static_cast<size_t>(tile.rows) * tile.vectors);
  for (Value& sum : sums) sum = builder.variable(builder.constant({dtype, 0}, tile.lanes));

  builder.loop(builder.integer(0), product.depth, builder.integer(1), [&](Value k) {
    const Value start = builder.add(right.offset, builder.mul(k, right.depth_pitch));
    std::vector<Value> vectors;
    for (int first = 0; first < tile.width(); first += tile.lanes) {
      const Value offset = builder.add(start, builder.integer(first));
      vectors.push_back(builder.load(right.buffer, offset, tile.lanes, product.mask));
      if (prefetch.distance && first * size_of(dtype) % kCacheLine == 0)
        builder.prefetch(right.buffer, builder.add(offset, prefetch.distance), prefetch.level);
    }
    if (const Lookout& lookout = product.lookout; lookout.first)
      builder.prefetch(right.buffer, builder.add(lookout.first, builder.mul(k, lookout.step)), 2);
    auto sum = sums.begin();
    for (int row = 0; row < tile.rows; ++row) {
      const Value line = builder.mul(builder.min(builder.integer(row), product.last_line), left.line_pitch);
      const Value offset = builder.add(builder.add(left.offset, line), builder.mul(k, left.depth_pitch));
      const Value factor = builder.splat(builder.load(left.buffer, offset, 1), tile.lanes);
      for (const Value vector : vectors) {
        const Value so_far = builder.get(*sum);
        builder.set(*sum, product.in_pairs ? builder.native(kernel::Native::DotPairs, {so_far, vector, factor})
                                           : builder.mul_add(factor, vector, so_far));
        ++sum;
      }
    }
  });
  for (Value& sum : sums) sum = builder.get(sum);
  return sums;
}

}  // namespace thor::cpu
