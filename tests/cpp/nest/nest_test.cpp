#include <random>

#include "harness.h"
#include "nest/transforms.h"
#include "support/arithmetic.h"

namespace thor::kernel {
namespace {

Dim value_at(const Expressions& exprs, const Index& index, const std::vector<Dim>& counters) {
  Dim sum = index.offset;
  for (const Term& term : index.terms) {
    const Expr& expr = exprs[term.expr];
    const bool is_counter = expr.kind == ExprKind::Counter;
    sum += term.coefficient *
           (is_counter ? counters[expr.range.loop] : value_at(exprs, expr.index, counters) / expr.number);
  }
  return sum;
}

TEST(simplified_quotients_round_down_everywhere) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp,cert-msc32-c,bugprone-random-generator-seed): repeatable.
  const auto between = [&](Dim low, Dim high) { return std::uniform_int_distribution<Dim>(low, high)(random); };
  for (int trial = 0; trial < 2000; ++trial) {
    Expressions exprs;
    Index dividend{between(-20, 20)};
    for (int loop = 0; loop < 2; ++loop)
      dividend = dividend + exprs.counter(exprs.add_loop(between(2, 7))) * between(-12, 12);
    const Dim divisor = between(1, 24);
    const Index quotient = exprs.quotient(dividend, divisor);
    for (Dim i = 0; i < exprs.extent(0); ++i)
      for (Dim j = 0; j < exprs.extent(1); ++j)
        CHECK_EQ(value_at(exprs, quotient, {i, j}), floor_div(value_at(exprs, dividend, {i, j}), divisor));
  }
}

/// A nest with one loop for each of `extents`, which stores in row-major order.
struct Sketch {
  explicit Sketch(const Shape& extents) : shape(extents) {
    for (const Dim extent : extents)
      at.push_back(nest.exprs.counter(nest.rows.emplace_back(nest.exprs.add_loop(extent))));
  }
  ExprId load(int buffer, const Index& index, ExprId guard = kNoExpr) {
    return nest.exprs.load({buffer}, DType::F32, index, guard);
  }
  Nest storing(ExprId value) {
    nest.stores.push_back({{9}, flatten(at, row_major_strides(shape)), value});
    return nest;
  }

  Shape shape;
  Nest nest;
  Coordinates at;
};

TEST(loops_merge_only_if_every_access_walks_them_as_one) {
  const auto rows_left = [](Dim pitch) {
    Sketch sketch({3, 4});
    return merge_loops(sketch.storing(sketch.load(0, flatten(sketch.at, {pitch, 1})))).rows.size();
  };
  CHECK_EQ(rows_left(4), size_t{1});
  CHECK_EQ(rows_left(5), size_t{2});
}

TEST(splitting_a_loop_removes_its_division) {
  Sketch sketch({12});
  const Index high = sketch.nest.exprs.quotient(sketch.at[0], 4);
  const Nest nest = sketch.storing(sketch.load(0, high + (sketch.at[0] - high * 4) * 3));
  CHECK_EQ(to_string(split_divided_loops(nest)),
           "rows i0 < 3 i1 < 4\n"
           "  %2 = load b0[i0 + 3 * i1] : f32\n"
           "  b9[4 * i0 + i1] = %2\n");
}

TEST(sections_need_no_guards) {
  Sketch sketch({7});
  Expressions& exprs = sketch.nest.exprs;
  const ExprId second = exprs.non_negative(sketch.at[0] + -3);
  const ExprId head = sketch.load(0, sketch.at[0], exprs.non_negative(sketch.at[0] * -1 + 2));
  const ExprId tail = sketch.load(1, sketch.at[0] + -3, second);
  CHECK_EQ(join(cut_into_sections(sketch.storing(exprs.elementwise(Op::Where, DType::F32, {second, tail, head}))), ""),
           "rows i0 < 3\n"
           "  %1 = load b0[i0] : f32\n"
           "  b9[i0] = %1\n"
           "rows i0 < 4\n"
           "  %1 = load b1[i0] : f32\n"
           "  b9[i0 + 3] = %1\n");
}

}  // namespace
}  // namespace thor::kernel
