#include "python.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bind_calls.h"
#include "ir/attention_nodes.h"
#include "ir/graph.h"
#include "ir/pairs.h"
#include "ir/printer.h"
#include "passes/recognize_attention.h"
#include "runtime/backend.h"
#include "targets.h"

namespace thor::python {
namespace {

/// Offset, result axis (negative for none) and step.
using Coordinate = std::tuple<Dim, int, Dim>;

NodeId view(Graph& graph, NodeId source, Shape shape, const std::vector<Coordinate>& coordinates) {
  std::vector<AxisMap> maps;
  for (const auto& [offset, axis, step] : coordinates) {
    maps.push_back({offset, std::vector<Dim>(shape.size())});
    if (axis >= 0) maps.back().steps.at(axis) = step;
  }
  return graph.view(source, std::move(shape), std::move(maps));
}

/// Each of `maps` is an offset and a step for every result axis.
NodeId affine_view(Graph& graph, NodeId source, Shape shape, const std::vector<std::tuple<Dim, Shape>>& maps) {
  std::vector<AxisMap> source_axes;
  source_axes.reserve(maps.size());
  for (const auto& [offset, steps] : maps) source_axes.push_back({offset, steps});
  return graph.view(source, std::move(shape), std::move(source_axes));
}

/// The operation, dtype, shape, operands and attributes of a node that `append_attention` made.
nb::tuple describe(const Graph& graph, NodeId id) {
  const TensorType& type = graph.type_of(id);
  const Node& node = graph[id];
  nb::list attributes;
  if (node.op == Op::Constant) attributes.append(node.as<Scalar>().bits);
  if (node.op == Op::View)
    for (const AxisMap& map : node.as<ViewAttrs>().source_axes)
      attributes.append(nb::make_tuple(map.offset, map.steps));
  if (node.op == Op::Attention) {
    attributes.append(node.as<ContractAttrs>().left_axes);
    attributes.append(node.as<ContractAttrs>().right_axes);
  }
  return nb::make_tuple(to_string(node.op), type.dtype, type.shape, node.operands, attributes);
}

void bind_enumerations(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (size_t k = 0; k < kDTypes.size(); ++k) dtypes.value(std::string(kDTypes[k].name).c_str(), static_cast<DType>(k));

  nb::enum_<Op> operations(module, "Op");
  for (const OpInfo& entry : kOps) operations.value(std::string(entry.name).c_str(), entry.op);

  nb::enum_<Reduction> reductions(module, "Reduction");
  for (const Reduction kind :
       {Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min, Reduction::ArgMax, Reduction::ArgMin})
    reductions.value(to_string(kind).c_str(), kind);

  nb::enum_<Passing>(module, "Passing")
      .value("pointer", Passing::Pointer)
      .value("aligned_pointer", Passing::AlignedPointer)
      .value("by_value", Passing::Value);
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_enumerations(module);
  module.def("float_bits", [](DType dtype, double value) { return Scalar::from_double(dtype, value).bits; });

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("input", [](Graph& graph, DType dtype, Shape shape, Strides strides,
                       Passing passing) { return graph.input({dtype, std::move(shape)}, std::move(strides), passing); })
      .def("constant", [](Graph& graph, DType dtype, uint64_t bits,
                          Shape shape) { return graph.constant({dtype, bits}, std::move(shape)); })
      .def("iota", &Graph::iota)
      .def("elementwise", &Graph::elementwise)
      .def("cast", &Graph::cast)
      .def("bitcast", &Graph::bitcast)
      .def("to_pairs", &to_pairs)
      .def("from_pairs", &from_pairs)
      .def("view", &view)
      .def("affine_view", &affine_view)
      .def("reshape", &Graph::reshape)
      .def("concat", &Graph::concat)
      .def("update", &Graph::update)
      .def("gather", &Graph::gather)
      .def(
          "scatter",
          [](Graph& graph, NodeId base, NodeId values, const std::vector<NodeId>& indices, Axes value_axes,
             std::optional<Reduction> combine) {
            return graph.scatter(base, values, indices, {std::move(value_axes), combine});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("reduce", [](Graph& graph, NodeId source, Reduction kind,
                        Axes axes) { return graph.reduce(source, kind, std::move(axes)); })
      .def("scan", &Graph::scan)
      .def("sort", [](Graph& graph, NodeId source, int axis, bool descending,
                      bool positions) { return graph.sort(source, {axis, descending, positions}); })
      .def("contract", &Graph::contract)
      .def("attention", &Graph::attention)
      .def("log_sum_exp", &log_sum_exp)
      .def("transient", &transient)
      .def("append_attention", [](Graph& graph) { return append_attention(graph, find_backend("cpu").cost_model()); })
      .def("describe", &describe)
      .def("convolve",
           [](Graph& graph, NodeId input, NodeId weight, Shape strides, Shape before, Shape after, Shape dilations,
              Dim groups) {
             return graph.convolve(
                 input, weight,
                 {std::move(strides), std::move(before), std::move(after), std::move(dilations), groups});
           })
      .def("set_origin", [](Graph& graph, int32_t line) { graph.set_origin({line}); })
      .def("add_output", &Graph::add_output)
      .def("overwrite_input", &Graph::overwrite_input)
      .def("__str__", [](const Graph& graph) { return to_string(graph); });
  bind_calls(module);
}

}  // namespace thor::python
