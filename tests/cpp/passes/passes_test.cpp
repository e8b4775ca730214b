#include "fusion/cost_model.h"
#include "harness.h"
#include "ir/printer.h"
#include "passes/fold_constants.h"
#include "passes/fold_views.h"
#include "passes/reduce_strength.h"
#include "passes/share_duplicates.h"
#include "passes/split_reductions.h"

namespace thor {
namespace {

NodeId input(Graph& graph, const Shape& shape) { return graph.input({DType::F32, shape}, row_major_strides(shape)); }

/// The nodes that `result` needs, after `pass`.
template <typename Pass>
std::string after(Pass pass, Graph graph, NodeId result) {
  graph.add_output(result, row_major_strides(graph[result].type.shape));
  const std::string text = to_string(share_duplicates(pass(graph)));
  return text.substr(0, text.rfind('\n', text.size() - 2) + 1);
}

TEST(a_chain_of_views_becomes_one) {
  Graph graph;
  const NodeId turned = graph.view(input(graph, {4, 8}), {8, 4}, {{0, {0, 1}}, {0, {1, 0}}});
  const NodeId cut = graph.view(turned, {6, 4}, {{2, {1, 0}}, {0, {0, 1}}});
  const NodeId result = graph.reshape(cut, {6, 1, 4});
  CHECK_EQ(after(fold_views, graph, result),
           "%0 = input 0 : f32[4, 8]\n"
           "%1 = view %0 (i, j, k) -> (k, i + 2) : f32[6, 1, 4]\n");
}

TEST(a_product_over_nothing_is_a_constant) {
  Graph graph;
  const NodeId result = graph.reduce(input(graph, {0, 3}), Reduction::Prod, {0});
  CHECK_EQ(after(fold_constants, graph, result),
           "%0 = input 0 : f32[0, 3]\n"
           "%1 = constant 1 : f32[3]\n");
}

TEST(only_division_that_stays_exact_becomes_multiplication) {
  Graph graph;
  NodeId result = input(graph, {8});
  for (const double divisor : {2.0, 41.0})
    result = graph.elementwise(Op::Divide, {result, graph.constant(Scalar::from_double(DType::F32, divisor), {8})});
  CHECK_EQ(after(reduce_strength, graph, result),
           "%0 = input 0 : f32[8]\n"
           "%1 = constant 0.5 : f32[8]\n"
           "%2 = multiply %0, %1 : f32[8]\n"
           "%3 = constant 41 : f32[8]\n"
           "%4 = divide %2, %3 : f32[8]\n");
}

TEST(a_reduction_is_split_only_when_its_rows_are_few_and_long) {
  const auto stages = [](const Shape& shape) {
    Graph graph;
    graph.add_output(graph.reduce(input(graph, shape), Reduction::Sum, {1}), {1});
    return split_reductions(graph, {.enough_rows = 8, .longest_serial_row = 100, .chunk_elements = 64}).size() - 1;
  };
  CHECK_EQ(stages({7, 101}), 2);
  CHECK_EQ(stages({8, 101}), 1);
  CHECK_EQ(stages({7, 100}), 1);
}

}  // namespace
}  // namespace thor
