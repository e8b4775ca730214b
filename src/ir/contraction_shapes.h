#pragma once

#include "ir/graph.h"

/// The shape rules of contractions. They throw `ValueError` for operands that do not fit.
namespace thor {

struct ContractedShape {
  Shape result;
  Shape summed;
};
ContractedShape contracted_shape(const ContractAttrs& attrs, const TensorType& left, const TensorType& right);
/// For a `Contract`, `Chain` or `Attention` node.
ContractedShape contracted_shape(const Graph& graph, const Node& node);

/// A contraction as a batch of products of `left × summed` and `summed × right` matrices.
struct MatrixSizes {
  Dim batch = 1;
  Dim left = 1;
  Dim right = 1;
  Dim summed = 1;
};
MatrixSizes matrix_sizes(const Graph& graph, const Node& node);

Shape convolved_shape(const ConvolveAttrs& attrs, const TensorType& input, const TensorType& weight);

}  // namespace thor
