#include "ir/pairs.h"

#include <utility>

#include "support/error.h"

namespace thor {

TensorType pairs_of(TensorType type) {
  if (!is_complex(type.dtype)) throw TypeError("to_pairs", "{} is not complex.", type);
  type.dtype = part_of(type.dtype);
  type.shape.push_back(2);
  return type;
}

NodeId to_pairs(Graph& graph, NodeId source) {
  return graph.append({Op::ToPairs, pairs_of(graph.type_of(source)), {source}});
}

NodeId from_pairs(Graph& graph, NodeId pairs) {
  const TensorType& from = graph.type_of(pairs);
  TensorType type{from.dtype == DType::F32 ? DType::C64 : DType::C128, from.shape};
  if (type.rank() > 0) type.shape.pop_back();
  if (pairs_of(type) != from) throw TypeError("from_pairs", "{} is not made of pairs of f32 or f64.", from);
  return graph.append({Op::FromPairs, std::move(type), {pairs}});
}

}  // namespace thor
