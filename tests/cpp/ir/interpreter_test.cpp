#include "ir/interpreter.h"

#include <array>
#include <cmath>
#include <vector>

#include "harness.h"
#include "support/error.h"

namespace thor {
namespace {

using Integers = std::vector<int64_t>;

/// The elements of an int64 node, in row-major order.
Integers run(Graph graph, NodeId node, std::vector<void*> inputs = {}) {
  Integers result(graph[node].type.size());
  graph.add_output(node, row_major_strides(graph[node].type.shape));
  interpret(graph, inputs, std::vector<void*>{result.data()});
  return result;
}

NodeId counting(Graph& graph, const Shape& shape) { return graph.reshape(graph.iota(element_count(shape)), shape); }

TEST(inputs_and_outputs_follow_their_strides) {
  Integers memory{0, 1, 2, 3, 4, 5};
  Integers result(6);
  Graph graph;
  graph.add_output(graph.input({DType::I64, {2, 3}}, {0, -2}), {1, 2});
  interpret(graph, std::vector<void*>{&memory[5]}, std::vector<void*>{result.data()});
  CHECK_EQ(result, Integers{5, 5, 3, 3, 1, 1});
}

TEST(a_reshape_follows_the_view_and_not_its_memory) {
  Graph graph;
  const NodeId transposed = graph.view(counting(graph, {2, 3}), {3, 2}, {{0, {0, 1}}, {0, {1, 0}}});
  CHECK_EQ(run(graph, graph.reshape(transposed, {6})), Integers{0, 3, 1, 4, 2, 5});
}

TEST(concat_joins_pieces_of_any_length) {
  Graph graph;
  const NodeId joined = graph.concat({counting(graph, {2, 2}), counting(graph, {2, 0}), counting(graph, {2, 1})}, 1);
  CHECK_EQ(run(graph, joined), Integers{0, 1, 0, 2, 3, 1});
}

TEST(an_update_may_run_backwards) {
  Graph graph;
  const NodeId base = graph.constant(Scalar::from_int(DType::I64, 9), {6});
  CHECK_EQ(run(graph, graph.update(base, graph.iota(3), {5}, {-2})), Integers{9, 2, 9, 1, 9, 0});
}

TEST(a_gather_counts_negative_indices_from_the_end_and_refuses_others) {
  Graph graph;
  const NodeId indices = graph.input({DType::I64, {2}}, {1});
  const NodeId picked = graph.gather(counting(graph, {2, 3}), {indices}, {0, GatherAttrs::kIndexed});
  CHECK_EQ(run(graph, picked, {Integers{-1, 0}.data()}), Integers{2, 3});
  CHECK_THROWS(IndexError, "index 3 is out of bounds for an axis of size 3",
               run(graph, picked, {Integers{0, 3}.data()}));
  CHECK_THROWS(IndexError, "index -4", run(graph, picked, {Integers{-4, 0}.data()}));
}

TEST(reductions_and_scans_run_along_any_axes) {
  Graph graph;
  const NodeId x = counting(graph, {2, 2, 3});
  CHECK_EQ(run(graph, graph.reduce(x, Reduction::Sum, {2, 0})), Integers{24, 42});
  CHECK_EQ(run(graph, graph.reduce(x, Reduction::Min, {0, 1})), Integers{0, 1, 2});
  CHECK_EQ(run(graph, graph.reduce(counting(graph, {0, 2}), Reduction::Prod, {0})), Integers{1, 1});
  CHECK_EQ(run(graph, graph.scan(counting(graph, {3, 2}), Reduction::Sum, 0)), Integers{0, 1, 2, 4, 6, 9});
}

TEST(a_chunked_reduction_gives_one_entry_a_run) {
  Graph graph;
  const NodeId x = counting(graph, {2, 5});
  CHECK_EQ(run(graph, graph.reduce(x, Reduction::Sum, {1, 0}, 2)), Integers{12, 20, 13});
  CHECK_EQ(run(graph, graph.reduce(x, Reduction::ArgMax, {1}, 3)), Integers{2, 1, 2, 1});
}

TEST(a_position_is_that_of_the_first_nan_or_extreme) {
  std::array<float, 9> rows{2, 7, 7, 1, NAN, NAN, -INFINITY, -INFINITY, -INFINITY};
  Graph graph;
  const NodeId x = graph.input({DType::F32, {3, 3}}, {3, 1});
  CHECK_EQ(run(graph, graph.reduce(x, Reduction::ArgMax, {1}), {rows.data()}), Integers{1, 1, 0});
  CHECK_EQ(run(graph, graph.reduce(x, Reduction::ArgMin, {1}), {rows.data()}), Integers{0, 1, 0});
}

TEST(sums_are_wider_than_their_dtype) {
  std::array<float, 4> terms{0x1p30F, 1, 1, -0x1p30F};
  Graph graph;
  const NodeId sum = graph.reduce(graph.input({DType::F32, {4}}, {1}), Reduction::Sum, {0});
  CHECK_EQ(run(graph, graph.cast(sum, DType::I64), {terms.data()}), Integers{2});
}

TEST(every_node_sees_an_overwritten_input_as_it_was) {
  Integers memory{1, 2, 3};
  Integers old(3);
  Graph graph;
  const NodeId x = graph.input({DType::I64, {3}}, {1});
  graph.overwrite_input(0, graph.view(x, {3}, {{2, {-1}}}));
  graph.add_output(x, {1});
  interpret(graph, std::vector<void*>{memory.data()}, std::vector<void*>{nullptr, old.data()});
  CHECK_EQ(memory, Integers{3, 2, 1});
  CHECK_EQ(old, Integers{1, 2, 3});
}

}  // namespace
}  // namespace thor
