#include "passes/recognize_attention.h"

#include <algorithm>
#include <limits>
#include <numbers>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "ir/contraction_shapes.h"
#include "passes/attention/softmax.h"
#include "passes/fold_views.h"
#include "passes/rebuild.h"
#include "passes/share_duplicates.h"

namespace thor {
namespace {

using attention::Exponential;
using attention::Factor;
using attention::Product;
using attention::Reader;
using attention::Reading;
using attention::Term;

/// With fewer, the softmax is written out and needs no tiles.
constexpr Dim kFewestKeys = 5;

struct Match {
  Reading contraction;  ///< As the node that is to be replaced reads it.
  int weights = 0;      ///< Which of its operands.
  Exponential scores;
};

class Recognition {
 public:
  Recognition(const Graph& graph, const CostModel& model)
      : graph_(graph), model_(model), last_reader_(graph.size()), new_ids_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id)
      for (const NodeId operand : graph[id].operands) last_reader_[operand] = id;
    for (const Output& output : graph.outputs()) last_reader_[output.node] = graph.size();
  }

  Graph run() && {
    return rebuild(graph_, [&](Graph& rebuilt, Node node, NodeId id) {
      const std::optional<Match> match = find(id);
      return new_ids_[id] = match ? build(rebuilt, *match, node.type.dtype) : rebuilt.append(std::move(node));
    });
  }

  /// `extended` starts as a copy of the graph.
  std::map<NodeId, NodeId> append_to(Graph& extended) && {
    std::iota(new_ids_.begin(), new_ids_.end(), 0);
    std::map<NodeId, NodeId> replacements;
    for (NodeId id = 0; id < graph_.size(); ++id)
      if (const std::optional<Match> match = find(id))
        replacements[id] = build(extended, *match, graph_[id].type.dtype);
    return replacements;
  }

 private:
  /// `root` is the contraction itself, or the division that follows it.
  std::optional<Match> find(NodeId root) const {
    const Node& node = graph_[root];
    if (!is_float(node.type.dtype) || (node.op != Op::Contract && node.op != Op::Divide && node.op != Op::Multiply))
      return std::nullopt;
    const Reader outer(graph_, node.type.dtype);
    Product factors = factors_of(outer, outer.whole(root));
    if (factors.size() == 2 && factors[0].inverted) std::swap(factors[0], factors[1]);
    const bool divides = factors.size() == 2 && factors[1].inverted;
    if ((factors.size() != 1 && !divides) || factors[0].inverted) return std::nullopt;
    const Reading& contraction = factors[0].reading;
    if (outer[contraction].op != Op::Contract) return std::nullopt;

    const Reader reader(graph_, outer[contraction].type.dtype);
    for (const int side : {0, 1}) {
      const std::optional<Reading> weights = reader.summed_operand(contraction, side);
      if (!weights || !suits_tiles(outer[contraction], side)) continue;
      std::optional<Reading> divisor;
      if (divides) {
        divisor = factors[1].reading;
        divisor->keys = {{weights->keys[0].extent, 0}};
      }
      std::optional<Exponential> scores = find_softmax(reader, *weights, divisor);
      if (scores && leads_only_to(scores->node, root) && !has_wide_product(*scores, reader[*weights].type.size()))
        return Match{contraction, side, std::move(*scores)};
    }
    return std::nullopt;
  }

  bool suits_tiles(const Node& contraction, int weights) const {
    const MatrixSizes sizes = matrix_sizes(graph_, contraction);
    const Dim queries = weights == 0 ? sizes.left : sizes.right;
    const Dim features = weights == 0 ? sizes.right : sizes.left;
    return queries > 1 && sizes.summed >= kFewestKeys && features > 1 && features <= model_.widest_attention_head;
  }

  /// Weights that something else needs would be stored anyway.
  bool leads_only_to(NodeId source, NodeId root) const {
    std::vector<bool> follows(root - source);
    const auto is_marked = [&](NodeId id) { return id >= source && follows[id - source]; };
    for (NodeId id = source; id < root; ++id) {
      follows[id - source] = id == source || std::ranges::any_of(graph_[id].operands, is_marked);
      if (follows[id - source] && last_reader_[id] > root) return false;
    }
    return true;
  }

  /// Whether the `count` scores come from queries and keys that are too wide for a tile.
  bool has_wide_product(const Exponential& scores, Dim count) const {
    std::vector<NodeId> pending;
    for (const Term& term : scores.terms)
      for (const Factor& factor : term.factors) pending.push_back(factor.reading.node);
    for (std::unordered_set<NodeId> seen; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      const Node& node = graph_[id];
      if (node.type.size() < count || !seen.insert(id).second) continue;
      if (node.op != Op::Contract) {
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
      } else if (matrix_sizes(graph_, node).summed > model_.widest_attention_head) {
        return true;
      }
    }
    return false;
  }

  NodeId build(Graph& rebuilt, const Match& match, DType dtype) const {
    const Node& contraction = graph_[match.contraction.node];
    ContractAttrs attrs = contraction.as<ContractAttrs>();
    if (match.weights == 1) std::swap(attrs.left_axes, attrs.right_axes);
    const NodeId values = current(rebuilt, contraction.operands[1 - match.weights]);
    const NodeId result =
        rebuilt.attention(build_scores(rebuilt, match.scores), values, attrs.left_axes, attrs.right_axes);
    return converted(rebuilt, through_views(rebuilt, result, match.contraction), dtype);
  }

  NodeId build_scores(Graph& rebuilt, const Exponential& scores) const {
    const Node& exponential = graph_[scores.node];
    const DType dtype = accumulator_of(exponential.type.dtype);
    const auto read = [&](const Factor& factor) {
      return through_views(rebuilt, current(rebuilt, factor.reading.node), factor.reading);
    };
    std::optional<NodeId> sum;
    for (const Term& term : scores.terms) {
      NodeId product = converted(rebuilt, read(term.factors[0]), dtype);
      for (auto scale = term.factors.begin() + 1; scale != term.factors.end(); ++scale) {
        const NodeId operand = converted(rebuilt, read(*scale), dtype);
        product = rebuilt.elementwise(scale->inverted ? Op::Divide : Op::Multiply, {product, operand});
      }
      if (term.negative) product = rebuilt.elementwise(Op::Negative, {product});
      sum = sum ? rebuilt.elementwise(Op::Add, {*sum, product}) : product;
    }
    NodeId result = sum.value();  // NOLINT(bugprone-unchecked-optional-access)
    const auto number = [&](double value) {
      return rebuilt.constant(Scalar::from_double(dtype, value), rebuilt[result].type.shape);
    };
    if (exponential.op == Op::Exp2) result = rebuilt.elementwise(Op::Multiply, {result, number(std::numbers::ln2)});
    for (const Factor& mask : scores.masks) {
      std::vector<NodeId> operands{read(mask), result, number(-std::numeric_limits<double>::infinity())};
      if (mask.inverted) std::swap(operands[1], operands[2]);
      result = rebuilt.elementwise(Op::Where, std::move(operands));
    }
    return result;
  }

  NodeId current(const Graph& rebuilt, NodeId old) const {
    return graph_[old].op == Op::Input ? rebuilt.inputs()[graph_[old].as<InputAttrs>().position] : new_ids_[old];
  }

  /// Gives `source`, which stands for the node of `reading`, the shape in which the reading began.
  NodeId through_views(Graph& rebuilt, NodeId source, const Reading& reading) const {
    for (const NodeId id : reading.views) {
      Node view = graph_[id];
      view.operands = {source};
      view.type.dtype = rebuilt[source].type.dtype;
      source = rebuilt.append(std::move(view));
    }
    return source;
  }

  const Graph& graph_;
  const CostModel& model_;
  std::vector<NodeId> last_reader_;  ///< Past the end for an output.
  std::vector<NodeId> new_ids_;
};

bool has_contraction(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (graph[id].op == Op::Contract) return true;
  return false;
}

}  // namespace

Graph recognize_attention(const Graph& graph, const CostModel& model) {
  if (!has_contraction(graph)) return graph;
  const Graph shared = share_duplicates(graph);  // Two readings are of the same values only if of the same node.
  return fold_views(Recognition(shared, model).run());
}

std::map<NodeId, NodeId> append_attention(Graph& graph, const CostModel& model) {
  const Graph original = graph;
  return Recognition(original, model).append_to(graph);
}

}  // namespace thor
