#include "ir/printer.h"

#include "harness.h"

namespace thor {
namespace {

TEST(views_print_as_index_maps) {
  Graph graph;
  const NodeId x = graph.input({DType::F32, {4, 8}}, {1, 4});
  graph.view(x, {6, 4}, {{0, {0, 1}}, {2, {1, 0}}});
  graph.view(x, {2, 3}, {{0, {0, 0}}, {7, {-1, -2}}});
  CHECK_EQ(to_string(graph),
           "%0 = input 0 strides [1, 4] : f32[4, 8]\n"
           "%1 = view %0 (i, j) -> (j, i + 2) : f32[6, 4]\n"
           "%2 = view %0 (i, j) -> (0, -i - 2 * j + 7) : f32[2, 3]\n");
}

TEST(every_attribute_is_printed) {
  Graph graph;
  const NodeId x = graph.input({DType::I64, {2, 3}}, {3, 1}, Passing::AlignedPointer);
  graph.input({DType::F64, {}}, {}, Passing::Value);
  graph.constant(Scalar::from_double(DType::F64, 0.1), {2});
  const NodeId range = graph.iota(6);
  const NodeId sum = graph.elementwise(Op::Add, {x, graph.reshape(range, {2, 3})});
  const NodeId joined = graph.concat({x, sum}, 1);
  graph.update(joined, x, {0, 1}, {1, 2});
  graph.gather(joined, {x}, {0, GatherAttrs::kIndexed});
  graph.reduce(joined, Reduction::Max, {1}, 4);
  graph.add_output(graph.scan(x, Reduction::Prod, 0), {1, 2});
  graph.overwrite_input(0, sum);
  CHECK_EQ(to_string(graph),
           "%0 = input 0 aligned : i64[2, 3]\n"
           "%1 = input 1 by value : f64[]\n"
           "%2 = constant 0.1 : f64[2]\n"
           "%3 = iota : i64[6]\n"
           "%4 = reshape %3 : i64[2, 3]\n"
           "%5 = add %0, %4 : i64[2, 3]\n"
           "%6 = concat %0, %5 axis 1 : i64[2, 6]\n"
           "%7 = update %6, %0 starts [0, 1] steps [1, 2] : i64[2, 6]\n"
           "%8 = gather %6 (i, j) -> (i, %0) : i64[2, 3]\n"
           "%9 = reduce max %6 axes [1] chunk 4 : i64[2, 2]\n"
           "%10 = scan prod %0 axis 0 : i64[2, 3]\n"
           "output %10 strides [1, 2]\n"
           "output %5 over input 0\n");
}

}  // namespace
}  // namespace thor
