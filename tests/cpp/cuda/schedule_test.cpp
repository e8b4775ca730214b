#include "compiler.h"
#include "cuda/backend.h"
#include "harness.h"

namespace thor::cuda {
namespace {

/// The kernel that negates an input, or else sums its rows.
Stage only_kernel(const Shape& shape, Passing passing, bool sums = false) {
  Graph graph;
  const NodeId input = graph.input({DType::F32, shape}, row_major_strides(shape), passing);
  const NodeId result = sums ? graph.reduce(input, Reduction::Sum, {1}) : graph.elementwise(Op::Negative, {input});
  graph.add_output(result, row_major_strides(graph[result].type.shape));
  const Plan plan = make_plan(graph, backend(90));
  CHECK_EQ(plan.kernels.size(), size_t{1});
  return plan.kernels[0].schedule.stages.at(0);
}

bool loads_vectors(const Stage& kernel) { return kernel.source.find("const float4") != std::string::npos; }

TEST(only_an_input_known_to_be_aligned_is_read_in_vectors) {
  for (const bool sums : {false, true}) {
    CHECK(loads_vectors(only_kernel({500, 1024}, Passing::AlignedPointer, sums)));
    CHECK(!loads_vectors(only_kernel({500, 1024}, Passing::Pointer, sums)));
  }
}

TEST(a_grid_never_exceeds_the_hardwares_limit) {
  CHECK_EQ(only_kernel({Dim{1} << 32, 8192}, Passing::AlignedPointer, true).launch.tasks, (Dim{1} << 31) - 1);
}

}  // namespace
}  // namespace thor::cuda
