#include "fusion/cost_model.h"
#include "harness.h"
#include "ir/printer.h"
#include "passes/expand_convolutions.h"
#include "passes/fold_constants.h"
#include "passes/fold_views.h"
#include "passes/recognize_attention.h"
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

TEST(a_convolution_becomes_a_contraction_unless_a_library_keeps_it) {
  Graph graph;
  const NodeId x = input(graph, {1, 4, 32});
  const NodeId result = graph.convolve(x, input(graph, {8, 4, 3}), {{2}, {0}, {0}, {3}});
  const auto expanded = [&](bool kept) {
    const auto keeps = [=](const ConvolveAttrs&, const TensorType&, const TensorType&) { return kept; };
    return after([&](const Graph& before) { return fold_views(expand_convolutions(before, keeps)); }, graph, result);
  };
  CHECK_EQ(expanded(false),
           "%0 = input 0 : f32[1, 4, 32]\n"
           "%1 = input 1 : f32[8, 4, 3]\n"
           "%2 = view %0 (i, j, k, l) -> (0, k, 2 * j + 3 * l) : f32[1, 13, 4, 3]\n"
           "%3 = contract %2 (i, k, s0, s1), %1 (j, s0, s1) : f32[1, 8, 13]\n");
  CHECK(expanded(true).find("convolve") != std::string::npos);
}

TEST(only_a_softmax_over_the_summed_axis_becomes_attention) {
  const auto recognized = [](int axis) {
    Graph graph;
    const NodeId weights = graph.elementwise(Op::Exp, {input(graph, {8, 8})});
    const NodeId values = input(graph, {8, 6});
    const NodeId sums = graph.view(graph.reduce(weights, Reduction::Sum, {axis}), {8, 8}, {{0, {1, 0}}});
    const NodeId result = graph.contract(graph.elementwise(Op::Divide, {weights, sums}), values, {0, ~0}, {~0, 1});
    return after([](const Graph& before) { return recognize_attention(before, {.widest_attention_head = 8}); }, graph,
                 result);
  };
  CHECK_EQ(recognized(1),
           "%0 = input 0 : f32[8, 8]\n"
           "%1 = input 1 : f32[8, 6]\n"
           "%2 = attention %0 (i, s0), %1 (s0, j) : f32[8, 6]\n");
  CHECK(recognized(0).find("attention") == std::string::npos);
}

}  // namespace
}  // namespace thor
