#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace thor::attention {

/// One digit of a loop's counter, and how far a step of it moves among a node's elements in row-major order.
struct Digit {
  Dim extent = 1;
  Dim stride = 0;
  bool operator==(const Digit&) const = default;
};
using Digits = std::vector<Digit>;  ///< Least significant first, and as few as can be.

/// Which element of `node` two loops read: one over the results, and one over the keys that each result sums.
/// A reshape changes none of this, so two readings can be compared whatever views lie between them.
struct Reading {
  NodeId node = 0;
  Dim offset = 0;
  Digits results;
  Digits keys;
  std::vector<NodeId> views;  ///< Those passed since the last contraction or reduction, the latest first.

  bool varies_with_key() const;
};

/// Follows readings from a node to its operands.
class Reader {
 public:
  /// Rounding to `precision`, or to a wider float, is overlooked.
  Reader(const Graph& graph, DType precision) : graph_(graph), precision_(precision) {}

  const Node& operator[](const Reading& reading) const { return graph_[reading.node]; }

  Reading whole(NodeId id) const;
  /// The same values, beneath whatever only moves or converts them.
  Reading origin(Reading reading) const;
  Reading operand(Reading elementwise, int position) const;
  /// An operand of a contraction, whose one summed axis becomes the keys.
  std::optional<Reading> summed_operand(const Reading& contraction, int position) const;
  /// What `reading` is the `kind` of, if it is a reduction with an element for each key.
  std::optional<Reading> reduced(const Reading& reading, Reduction kind) const;

  bool is_constant(const Reading& reading, double value) const;
  bool are_same(const Reading& first, const Reading& second) const;

 private:
  std::optional<Reading> beneath(const Reading& reading) const;

  const Graph& graph_;
  DType precision_;
};

}  // namespace thor::attention
