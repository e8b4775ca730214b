#include "ir/attention_nodes.h"

#include <utility>

#include "support/error.h"

namespace thor {

NodeId log_sum_exp(Graph& graph, NodeId attention, int term) {
  const TensorType& type = graph.type_of(attention);
  const Node& node = graph[attention];
  if (node.op != Op::Attention || (term != 0 && term != 1))
    throw ValueError("log_sum_exp", "needs term 0 or 1 of attention, not term {} of {}.", term, node.op);
  Shape shape(type.rank(), 1);
  for (const int axis : node.as<ContractAttrs>().left_axes)
    if (axis >= 0) shape[axis] = type.shape[axis];
  return graph.append({Op::LogSumExp,
                       {summing_dtype(graph, node), std::move(shape)},
                       {attention, node.operands[0]},
                       ResultAttrs{term}});
}

NodeId transient(Graph& graph, NodeId source) { return graph.append({Op::Transient, graph.type_of(source), {source}}); }

DType summing_dtype(const Graph& graph, const Node& node) {
  return graph[node.operands[0]].type.dtype == DType::F64 ? DType::F64 : accumulator_of(node.type.dtype);
}

}  // namespace thor
