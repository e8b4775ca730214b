#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/layout.h"
#include "nest/expressions.h"

/// Which elements of its operands each structural operation reads, to give the element `at`.
namespace thor {

using kernel::Coordinates;
using kernel::Expressions;
using kernel::ExprId;
using kernel::Index;
using kernel::LoopId;
using kernel::LoopSet;
using kernel::Range;

/// For a view or a reshape.
Coordinates source_of_view(Expressions& exprs, const Graph& graph, const Node& view, const Coordinates& at);

/// An operand's element, which exists only where `condition` holds.
struct Piece {
  NodeId node = 0;
  Coordinates at;
  ExprId condition = kernel::kNoExpr;
};
/// For a concatenation or an update: the result is the last piece whose condition holds.
std::vector<Piece> pieces_of(Expressions& exprs, const Graph& graph, const Node& node, const Coordinates& at);

/// `indices` holds the value of each index operand.
Coordinates source_of_gather(const Node& gather, const Coordinates& at, const Coordinates& indices);
/// The extent that each index operand is checked against.
Shape gathered_extents(const Graph& graph, const Node& gather);

struct ReductionSource {
  Coordinates at;
  std::vector<Range> ranges;  ///< Outermost first; none has extent one.
};
/// Reuses a loop of the right extent, unless it is in `reserved` or `at` depends on it.
ReductionSource source_of_reduction(Expressions& exprs, const Graph& graph, const Node& reduce,
                                    const Layout& source_layout, const Coordinates& at, LoopSet reserved);

struct ContractionSources {
  Coordinates left;
  Coordinates right;
  std::vector<Range> ranges;  ///< Outermost first; none has extent one.
};
/// For a contraction or attention. Its loops are none of `reserved`, and none that `at` depends on.
ContractionSources sources_of_contraction(Expressions& exprs, const Graph& graph, const Node& node,
                                          const std::vector<Layout>& layouts, const Coordinates& at, LoopSet reserved);

}  // namespace thor
