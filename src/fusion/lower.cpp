#include "fusion/lower.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "ir/attention_nodes.h"
#include "nest/rewriter.h"
#include "support/arithmetic.h"

namespace thor {
namespace {

using kernel::Expr;
using kernel::ExprKind;
using kernel::kNoExpr;
using kernel::Memory;
using kernel::Nest;

/// Code for these is much faster when their second operand is known.
bool wants_literal(const Graph& graph, const Node& node) {
  const Node& first = graph[node.operands[0]];
  if (node.op == Op::Divide) return first.op == Op::Cast && graph[first.operands[0]].type.dtype == DType::U8;
  const bool divides = node.op == Op::FloorDivide || node.op == Op::Remainder || node.op == Op::Fmod;
  return node.op == Op::Pow || node.op == Op::ShiftLeft || node.op == Op::ShiftRight ||
         (divides && is_integer(node.type.dtype));
}

struct Read {
  NodeId node;
  Coordinates at;
  ExprId guard;
  bool operator==(const Read&) const = default;
};

struct ReadHash {
  size_t operator()(const Read& read) const {
    uint64_t seed = hash_combine(read.node, read.guard);
    for (const Index& index : read.at) seed = hash_combine(seed, index.hash());
    return seed;
  }
};

/// Expands nodes at coordinates into expressions. Its recursion is bounded by the cap on a group's size.
class Lowering {
 public:
  Lowering(const Graph& graph, const Fusion& fusion, GroupId id, const std::vector<Placement>& inputs,
           const std::vector<Placement>& stored)
      : graph_(graph),
        fusion_(fusion),
        id_(id),
        group_(fusion.groups[id]),
        inputs_(inputs),
        stored_(stored),
        nest_{group_.exprs} {}

  Nest run() && {
    for (const LoopId loop : group_.loops)
      if (kernel::contains(group_.rows, loop)) nest_.rows.push_back(loop);
    for (const StoredNode& stored : group_.stored) {
      const Placement& place = stored_[stored.node];
      if (graph_[stored.node].op == Op::Scatter) {
        nest_.stores.push_back(scatter(graph_[stored.node], stored.where, place));
        continue;
      }
      const ExprId result = value(stored.node, stored.where.at, kNoExpr);
      nest_.stores.push_back(
          {memory(place), flatten(stored.where.at, place.strides), result, inner_loops(stored.where)});
    }
    return compact(nest_);
  }

 private:
  Expressions& exprs() { return nest_.exprs; }

  Memory memory(const Placement& place) const {
    const auto is_here = [&](const StoredNode& stored) { return stored_[stored.node].buffer == place.buffer; };
    return {place.buffer, place.aligned, std::ranges::any_of(group_.stored, is_here), place.partial};
  }

  std::vector<Range> inner_loops(const Demand& where) const {
    std::vector<Range> loops;
    const LoopSet inner = group_.enclosing_loops(where) & ~group_.rows;
    for (const LoopId loop : group_.loops)
      if (kernel::contains(inner, loop)) loops.push_back({loop});
    loops.insert(loops.end(), where.scope.begin(), where.scope.end());
    return loops;
  }

  ExprId value(NodeId id, const Coordinates& at, ExprId guard) {
    if (exprs().truth(guard) == true) guard = kNoExpr;
    Read read{id, at, guard};
    if (const auto known = memo_.find(read); known != memo_.end()) return known->second;
    const ExprId result = expand(id, at, guard);
    return memo_.emplace(std::move(read), result).first->second;
  }

  ExprId expand(NodeId id, const Coordinates& at, ExprId guard) {
    const Node& node = graph_[id];
    const DType dtype = node.type.dtype;
    const auto load = [&](const Placement& place) {
      return exprs().load(memory(place), dtype, flatten(at, place.strides), guard);
    };
    if (!node.operands.empty() && fusion_.stored_by[id] > id_) return load(stored_[id]);
    switch (node.op) {
      case Op::Input:
        if (node.as<InputAttrs>().passing != Passing::Value) return load(inputs_[id]);
        return exprs().add({.kind = ExprKind::Argument, .dtype = dtype, .memory = {inputs_[id].buffer}});
      case Op::Constant:
        return exprs().add(
            {.kind = ExprKind::Uniform, .dtype = dtype, .number = static_cast<int64_t>(node.as<Scalar>().bits)});
      case Op::Iota: return exprs().add({.kind = ExprKind::Position, .index = at[0]});
      case Op::View:
      case Op::Reshape: return value(node.operands[0], source_of_view(exprs(), graph_, node, at), guard);
      case Op::Concat:
      case Op::Update: return select_piece(node, at, guard);
      case Op::Gather: return gather(node, at, guard);
      case Op::Reduce: return reduce(node, at);
      case Op::Contract:
      case Op::Chain:
      case Op::Attention: return contract(node, at);
      case Op::LogSumExp: return log_sum_exp(node, at);
      case Op::Scan: {
        const ScanAttrs& attrs = node.as<ScanAttrs>();
        const Range range{exprs().as_counter(at[attrs.axis]).value()};
        const ExprId body = value(node.operands[0], at, guard);
        return exprs().add(
            {.kind = ExprKind::Scan, .dtype = dtype, .operands = {body}, .reduction = attrs.kind, .range = range});
      }
      default: return elementwise(node, at, guard);
    }
  }

  ExprId elementwise(const Node& node, const Coordinates& at, ExprId guard) {
    std::vector<ExprId> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.push_back(value(operand, at, guard));
    if (const Expr& last = exprs()[operands.back()]; wants_literal(graph_, node) && last.kind == ExprKind::Uniform)
      operands.back() = exprs().literal(last.scalar());
    return exprs().elementwise(node.op, node.type.dtype, std::move(operands));
  }

  ExprId select_piece(const Node& node, const Coordinates& at, ExprId guard) {
    ExprId result = kNoExpr;
    ExprId first = kNoExpr;
    for (const Piece& piece : pieces_of(exprs(), graph_, node, at)) {
      const ExprId live = exprs().both(guard, piece.condition);
      if (exprs().truth(live) == false) continue;
      const ExprId next = value(piece.node, piece.at, live);
      if (result == kNoExpr || piece.condition == kNoExpr) {
        first = result = next;
      } else if (next != first) {  // The pieces of a concatenation are disjoint, so padding is chosen once.
        result = select(piece.condition, next, result);
      }
    }
    return result == kNoExpr ? exprs().literal({node.type.dtype, 0}) : result;
  }

  /// Padding along several axes becomes one select.
  ExprId select(ExprId condition, ExprId chosen, ExprId otherwise) {
    const Expr& inner = exprs()[chosen];
    if (inner.kind == ExprKind::Elementwise && inner.op == Op::Where && inner.operands[2] == otherwise)
      return exprs().elementwise(Op::Where, inner.dtype,
                                 {exprs().both(condition, inner.operands[0]), inner.operands[1], otherwise});
    return exprs().elementwise(Op::Where, inner.dtype, {condition, chosen, otherwise});
  }

  ExprId gather(const Node& node, const Coordinates& at, ExprId guard) {
    Coordinates indices;
    for (const Dim extent : gathered_extents(graph_, node))
      indices.push_back(exprs().checked(value(node.operands[indices.size() + 1], at, guard), extent, guard));
    ExprId result = value(node.operands[0], source_of_gather(node, at, indices), guard);
    // The source may be the same along an indexed axis, and never look at the index.
    for (const Index& index : indices) result = after_check(result, index);
    return result;
  }

  /// `place` already holds the base.
  kernel::Store scatter(const Node& node, const Demand& where, const Placement& place) {
    const auto& attrs = node.as<ScatterAttrs>();
    auto index = node.operands.begin() + 2;
    Coordinates to;
    for (int axis = 0; axis < node.type.rank(); ++axis) {
      const int along = attrs.value_axes[axis];
      to.push_back(along == GatherAttrs::kIndexed
                       ? exprs().checked(value(*index++, where.at, kNoExpr), node.type.shape[axis], kNoExpr)
                       : where.at[along]);
    }
    kernel::Store store{memory(place), flatten(to, place.strides), value(node.operands[1], where.at, kNoExpr),
                        inner_loops(where)};
    if (attrs.combine) {
      const ExprId old = exprs().load(store.memory, node.type.dtype, store.index, kNoExpr);
      store.value = exprs().elementwise(combiner(*attrs.combine), node.type.dtype, {old, store.value});
    }
    // An axis of extent one may have no stride.
    for (int axis = 0; axis < node.type.rank(); ++axis)
      if (attrs.value_axes[axis] == GatherAttrs::kIndexed) store.value = after_check(store.value, to[axis]);
    return store;
  }

  ExprId after_check(ExprId result, const Index& checked) {
    return exprs().add(
        {.kind = ExprKind::After, .dtype = exprs()[result].dtype, .operands = {result, checked.terms[0].expr}});
  }

  ExprId reduce(const Node& node, const Coordinates& at) {
    const Reduction kind = node.as<ReduceAttrs>().kind;
    const NodeId operand = node.operands[0];
    ReductionSource source = source_of_reduction(exprs(), graph_, node, fusion_.layouts[operand], at, group_.rows);
    ExprId result = value(operand, source.at, kNoExpr);
    if (source.ranges.empty()) return reduce_one(node, result);
    for (Range& range : std::views::reverse(source.ranges)) result = exprs().reduce(kind, std::move(range), result);
    return result;
  }

  /// In the forms that `find_contraction` and `find_attention` know.
  ExprId contract(const Node& node, const Coordinates& at) {
    const ContractionSources sources = sources_of_contraction(exprs(), graph_, node, fusion_.layouts, at, group_.rows);
    const DType dtype = summing_dtype(graph_, node);
    const auto apply = [&](Op op, std::vector<ExprId> operands) {
      return exprs().elementwise(op, dtype, std::move(operands));
    };
    const auto over_ranges = [&](Reduction kind, ExprId term) {
      for (const Range& range : std::views::reverse(sources.ranges)) term = exprs().reduce(kind, range, term);
      return term;
    };
    ExprId left = convert(value(node.operands[0], sources.left, kNoExpr), dtype);
    const ExprId right = convert(value(node.operands[1], sources.right, kNoExpr), dtype);
    if (node.op == Op::Attention) left = below_highest(left, sources.ranges[0]);
    ExprId result = over_ranges(Reduction::Sum, apply(Op::Multiply, {left, right}));
    if (node.op == Op::Attention) result = apply(Op::Divide, {result, over_ranges(Reduction::Sum, left)});
    return convert(result, node.type.dtype);
  }

  /// `exp(score - max score)`
  ExprId below_highest(ExprId score, const Range& keys) {
    const DType dtype = exprs()[score].dtype;
    const ExprId highest = exprs().reduce(Reduction::Max, keys, score);
    return exprs().elementwise(Op::Exp, dtype, {exprs().elementwise(Op::Subtract, dtype, {score, highest})});
  }

  /// From the very reductions that its attention has.
  ExprId log_sum_exp(const Node& node, const Coordinates& at) {
    const ContractionSources sources =
        sources_of_contraction(exprs(), graph_, graph_[node.operands[0]], fusion_.layouts, at, group_.rows);
    const Range& keys = sources.ranges[0];
    const ExprId score = convert(value(node.operands[1], sources.left, kNoExpr), node.type.dtype);
    if (node.as<ResultAttrs>().position == 0) return exprs().reduce(Reduction::Max, keys, score);
    return exprs().elementwise(Op::Log, node.type.dtype,
                               {exprs().reduce(Reduction::Sum, keys, below_highest(score, keys))});
  }

  ExprId convert(ExprId id, DType dtype) {
    return exprs()[id].dtype == dtype ? id : exprs().elementwise(Op::Cast, dtype, {id});
  }

  ExprId reduce_one(const Node& node, ExprId element) {
    const Reduction kind = node.as<ReduceAttrs>().kind;
    const ExprId zero = exprs().literal({node.type.dtype, 0});
    if (finds_position(kind)) return exprs().add({.kind = ExprKind::After, .operands = {zero, element}});
    return kind == Reduction::Sum ? exprs().elementwise(Op::Add, node.type.dtype, {element, zero}) : element;
  }

  const Graph& graph_;
  const Fusion& fusion_;
  GroupId id_;
  const Group& group_;
  const std::vector<Placement>& inputs_;
  const std::vector<Placement>& stored_;
  Nest nest_;
  std::unordered_map<Read, ExprId, ReadHash> memo_;
};

}  // namespace

Nest lower(const Graph& graph, const Fusion& fusion, GroupId group, const std::vector<Placement>& inputs,
           const std::vector<Placement>& stored) {
  return Lowering(graph, fusion, group, inputs, stored).run();
}

Nest lower_copy(const TensorType& type, const Placement& from, const Placement& to) {
  Nest nest;
  Coordinates at(type.rank());
  for (const int axis : memory_order(to.strides))
    if (type.shape[axis] > 1)
      at[axis] = nest.exprs.counter(nest.rows.emplace_back(nest.exprs.add_loop(type.shape[axis])));
  const ExprId value = nest.exprs.load({from.buffer, from.aligned}, type.dtype, flatten(at, from.strides), kNoExpr);
  nest.stores.push_back({{to.buffer, to.aligned, true}, flatten(at, to.strides), value});
  return nest;
}

}  // namespace thor
