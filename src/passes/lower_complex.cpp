#include "passes/lower_complex.h"

#include <utility>
#include <vector>

#include "ir/pairs.h"
#include "support/error.h"

namespace thor {
namespace {

Strides strides_of_pairs(Strides strides) {
  for (Dim& stride : strides) stride *= 2;
  strides.push_back(1);
  return strides;
}

}  // namespace

Graph lower_complex(const Graph& graph) {
  Graph lowered;
  std::vector<NodeId> new_ids(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    for (NodeId& operand : node.operands) operand = new_ids[operand];
    if (node.op == Op::ToPairs || node.op == Op::FromPairs) {
      new_ids[id] = node.operands[0];
      continue;
    }
    if (is_complex(node.type.dtype)) {
      if (node.op != Op::Input || node.as<InputAttrs>().passing == Passing::Value)
        throw TypeError(info(node.op).name, "cannot make {}. Compute on its pairs of reals.", node.type);
      node.type = pairs_of(node.type);
      Strides& strides = std::get<InputAttrs>(node.attrs).strides;
      strides = strides_of_pairs(strides);
    }
    new_ids[id] = lowered.append(std::move(node));
  }
  for (Output output : graph.outputs()) {
    if (is_complex(graph[output.node].type.dtype)) output.strides = strides_of_pairs(output.strides);
    output.node = new_ids[output.node];
    lowered.append(std::move(output));
  }
  return lowered;
}

}  // namespace thor
