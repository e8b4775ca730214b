#include "ir/calls.h"

#include "harness.h"
#include "ir/printer.h"
#include "support/error.h"

namespace thor {
namespace {

/// Adds a row to its carry, and stacks the carry that it was given.
Graph accumulating_body() {
  Graph body;
  body.input({DType::I64, {}}, {});
  const NodeId carry = body.input({DType::F32, {3}}, {1});
  body.add_output(body.elementwise(Op::Add, {carry, body.input({DType::F32, {3}}, {1})}), {1});
  body.add_output(carry, {1});
  return body;
}

TEST(a_loop_keeps_its_form_and_prints_its_body) {
  Graph graph;
  const NodeId first = graph.input({DType::F32, {3}}, {1});
  const NodeId rows = graph.input({DType::F32, {5, 3}}, {3, 1});
  add_loop(graph, {first, rows}, accumulating_body(), {.carried = 1, .sliced = 1, .trips = 5, .reverse = true});
  const LoopForm form = form_of(graph, graph[2]);
  CHECK(form.carried == 1 && form.sliced == 1 && form.trips == 5 && form.number_of(1) == 3);
  CHECK_EQ(to_string(graph),
           "%0 = input 0 : f32[3]\n"
           "%1 = input 1 : f32[5, 3]\n"
           "%2 = loop %0, %1 trips 5 reversed {\n"
           "  %0 = input 0 : i64[]\n"
           "  %1 = input 1 : f32[3]\n"
           "  %2 = input 2 : f32[3]\n"
           "  %3 = add %1, %2 : f32[3]\n"
           "  output %3\n"
           "  output %1\n"
           "} : f32[3], f32[5, 3]\n"
           "%3 = result 0 of %2 : f32[3]\n"
           "%4 = result 1 of %2 : f32[5, 3]\n");
}

TEST(a_call_must_fit_its_bodies) {
  Graph graph;
  const NodeId first = graph.input({DType::F32, {3}}, {1});
  const NodeId rows = graph.input({DType::F32, {5, 3}}, {3, 1});
  const auto loop = [&](const LoopForm& form) { add_loop(graph, {first, rows}, accumulating_body(), form); };
  CHECK_THROWS(ValueError, "a row for each trip", loop({.carried = 1, .sliced = 1, .trips = 6}));
  CHECK_THROWS(TypeError, "its body takes", loop({.carried = 1, .trips = 5}));
  CHECK_THROWS(TypeError, "with no count", loop({.carried = 1, .sliced = 1}));
  CHECK_THROWS(ValueError, "do not fit", loop({.carried = 3, .trips = 5}));
  CHECK_THROWS(TypeError, "first operand", add_branch(graph, {first}, {}, {}));
}

}  // namespace
}  // namespace thor
