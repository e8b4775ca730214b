#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "ir/layout.h"

namespace thor {

/// What lies upstream of a node. The planner sweeps from the outputs, so this is how it looks ahead.
struct Summary {
  enum Rows : uint8_t { kNone = 0, kContiguous = 1, kStrided = 2 };

  /// The additions, and the bytes read, for one element. Long reductions and the like upstream count as stored.
  double additions = 0;
  double bytes = 0;
  uint8_t rows = kNone;         ///< The kinds of row that those reductions run along, the node's own included.
  bool follows_anchor = false;  ///< Whether it could be the epilogue of a contraction or of attention.
  uint64_t sources = 0;         ///< A Bloom filter of the input arrays beneath it.
};

/// The elements that one result of a reduction combines.
Dim reduced_length(const Graph& graph, const Node& reduce);
/// Short reductions are written out, and fuse as elementwise operations do.
bool is_long_reduction(const Graph& graph, const Node& node);

/// A kernel is built around one such node, and holds no other (but for the products in its scores).
constexpr bool is_contraction(Op op) { return op == Op::Contract || op == Op::Attention || op == Op::Chain; }
/// These run as prebuilt code, from memory to memory.
constexpr bool fuses_nothing(Op op) { return op == Op::Sort || op == Op::Convolve || is_call(op); }

/// Indexed by `NodeId`.
std::vector<Summary> summarise(const Graph& graph, const std::vector<Layout>& layouts);

}  // namespace thor
