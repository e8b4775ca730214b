#include "ir/graph.h"

#include "harness.h"
#include "support/error.h"

namespace thor {
namespace {

NodeId array(Graph& graph, DType dtype, const Shape& shape) {
  return graph.input({dtype, shape}, row_major_strides(shape));
}

TEST(nothing_broadcasts_or_promotes_implicitly) {
  Graph graph;
  const NodeId x = array(graph, DType::F32, {2, 3});
  CHECK_THROWS(ValueError, "add: the shapes of f32[2, 3] and f32[3] differ",
               graph.elementwise(Op::Add, {x, array(graph, DType::F32, {3})}));
  CHECK_THROWS(TypeError, "operand 0 is f32[2, 3], not f64",
               graph.elementwise(Op::Add, {x, graph.cast(x, DType::F64)}));
  CHECK_THROWS(TypeError, "not bool", graph.elementwise(Op::Where, {x, x, x}));
}

TEST(a_contraction_checks_its_axes) {
  Graph graph;
  const NodeId a = array(graph, DType::F32, {5, 2, 3});
  const NodeId b = array(graph, DType::F32, {5, 3, 4});
  CHECK_EQ(graph[graph.contract(a, b, {2, 0, ~0}, {2, ~0, 1})].type, TensorType{DType::F32, {2, 4, 5}});
  CHECK_THROWS(ValueError, "do not fit", graph.contract(a, b, {0, ~0, 1}, {0, ~0, 2}));  // 2 against 3.
  CHECK_THROWS(ValueError, "do not fit", graph.contract(a, b, {0, 1, ~0}, {0, 2, 3}));   // Summed in one alone.
  CHECK_THROWS(ValueError, "do not fit", graph.contract(a, b, {0, 1, ~0}, {0, ~0, 3}));  // No axis 2.
  CHECK_THROWS(ValueError, "one summed axis", graph.attention(a, b, {~1, 0, ~0}, {~1, ~0, 1}));
  CHECK_THROWS(TypeError, "one dtype", graph.contract(a, graph.cast(b, DType::F64), {0, 1, ~0}, {0, ~0, 2}));
}

TEST(a_convolution_checks_its_groups_and_window) {
  Graph graph;
  const NodeId x = array(graph, DType::F32, {2, 6, 10});
  const NodeId weight = array(graph, DType::F32, {4, 3, 3});
  CHECK_EQ(graph[graph.convolve(x, weight, {{2}, {1}, {0}, {2}, 2})].type, TensorType{DType::F32, {2, 4, 4}});
  CHECK_THROWS(ValueError, "does not fit", graph.convolve(x, weight, {{1}, {0}, {0}, {1}, 1}));
  CHECK_THROWS(ValueError, "does not fit", graph.convolve(x, weight, {{1}, {0}, {0}, {5}, 2}));
}

TEST(an_operation_checks_its_operands) {
  Graph graph;
  const NodeId n = graph.iota(4);
  CHECK_THROWS(TypeError, "exp: is not defined for i64[4]", graph.elementwise(Op::Exp, {n}));
  CHECK_THROWS(ValueError, "of 1 operands", graph.elementwise(Op::Add, {n}));
  CHECK_THROWS(ValueError, "no node 7", graph.elementwise(Op::Abs, {7}));
  CHECK_EQ(graph[graph.elementwise(Op::Less, {n, n})].type, TensorType{DType::Bool, {4}});
}

TEST(a_shape_must_fit_in_memory) {
  Graph graph;
  CHECK_THROWS(ValueError, "negative extent", graph.iota(-1));
  CHECK_THROWS(ValueError, "too big", graph.broadcast(graph.iota(1), {Dim{1} << 31, Dim{1} << 31}));
}

TEST(a_view_stays_inside_its_source) {
  Graph graph;
  const NodeId x = graph.iota(6);
  CHECK_EQ(graph[graph.view(x, {3}, {{5, {-2}}})].type.shape, Shape{3});
  CHECK_THROWS(ValueError, "leaves axis 0", graph.view(x, {4}, {{5, {-2}}}));
  CHECK_THROWS(ValueError, "leaves axis 0", graph.view(x, {4, 4}, {{0, {1, 1}}}));
  CHECK_THROWS(ValueError, "cannot broadcast i64[6] to shape [6, 2]", graph.broadcast(x, {6, 2}));
  CHECK_THROWS(ValueError, "cannot reshape", graph.reshape(x, {4, 2}));
}

TEST(pieces_agree_on_every_other_axis) {
  Graph graph;
  const NodeId x = array(graph, DType::F32, {2, 3});
  const NodeId y = array(graph, DType::F32, {2, 5});
  CHECK_EQ(graph[graph.concat({x, y, x}, 1)].type.shape, Shape{2, 11});
  CHECK_THROWS(ValueError, "cannot join f32[2, 3] and f32[2, 5] along axis 0", graph.concat({x, y}, 0));
  CHECK_THROWS(ValueError, "has no axis 2", graph.concat({x, y}, 2));
}

TEST(an_update_stays_inside_its_base) {
  Graph graph;
  CHECK_THROWS(ValueError, "leaves axis 0", graph.update(graph.iota(5), graph.iota(3), {1}, {2}));
  CHECK_THROWS(ValueError, "leaves axis 0", graph.update(graph.iota(5), graph.iota(3), {1}, {-1}));
}

TEST(a_gather_checks_its_indices) {
  Graph graph;
  const NodeId indices = graph.iota(2);
  CHECK_THROWS(TypeError, "indices must be i64",
               graph.gather(indices, {graph.cast(indices, DType::I32)}, {GatherAttrs::kIndexed}));
  CHECK_THROWS(IndexError, "empty axis", graph.gather(graph.iota(0), {indices}, {GatherAttrs::kIndexed}));
}

TEST(a_reduction_drops_its_axes_but_keeps_a_chunked_one) {
  Graph graph;
  const NodeId x = array(graph, DType::F32, {2, 10, 4});
  CHECK_EQ(graph[graph.reduce(x, Reduction::Sum, {2, 0})].type, TensorType{DType::F32, {10}});
  CHECK_EQ(graph[graph.reduce(x, Reduction::ArgMax, {1}, 4)].type, TensorType{DType::I64, {2, 3, 4}});
}

TEST(a_reduction_checks_its_axes_and_dtype) {
  Graph graph;
  const NodeId x = array(graph, DType::F32, {0, 3});
  CHECK_THROWS(ValueError, "no identity", graph.reduce(x, Reduction::Max, {0}));
  CHECK_THROWS(ValueError, "repeat", graph.reduce(x, Reduction::Sum, {1, 1}));
  CHECK_THROWS(TypeError, "cannot accumulate", graph.reduce(graph.cast(x, DType::F16), Reduction::Sum, {1}));
  CHECK_THROWS(ValueError, "cannot accumulate", graph.scan(x, Reduction::ArgMax, 1));
}

TEST(an_output_has_no_gaps_and_an_input_is_overwritten_once) {
  Graph graph;
  const NodeId x = array(graph, DType::F32, {2, 3});
  CHECK_THROWS(ValueError, "without gaps", graph.add_output(x, {4, 1}));
  CHECK_THROWS(ValueError, "cannot overwrite", graph.overwrite_input(0, graph.iota(6)));
  graph.overwrite_input(0, x);
  CHECK_THROWS(ValueError, "cannot overwrite", graph.overwrite_input(0, x));
}

}  // namespace
}  // namespace thor
