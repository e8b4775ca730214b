#include "fusion/planner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "fusion/kinds.h"
#include "fusion/lineage.h"
#include "fusion/marginal_cost.h"
#include "fusion/operand_demands.h"
#include "ir/scatter_shapes.h"

namespace thor {
namespace {

/// How many of the latest groups are tried as siblings.
constexpr GroupId kSiblingWindow = 16;

bool is_first_stage(const Node& node) { return node.op == Op::Reduce && node.as<ReduceAttrs>().chunk > 0; }

bool changes_part(const Node& node) { return node.op == Op::Update || node.op == Op::Scatter; }

/// A concatenation chooses between each piece and the next.
int operations_in(const Node& node) {
  if (node.op == Op::Concat) return static_cast<int>(node.operands.size()) - 1;
  return node.op == Op::View ? 0 : 1;
}

class Planner {
 public:
  Planner(const Graph& graph, const CostModel& model)
      : context_{graph, model, estimate_layouts(graph)}, demands_(graph.size()), outputs_(graph.size()) {
    context_.summaries = summarise(graph, context_.layouts);
    fusion_.stored_by.assign(graph.size(), kNoGroup);
    fusion_.last_reader.assign(graph.size(), kNoGroup);
    for (const Output& output : std::views::reverse(graph.outputs())) {
      if (is_unchanged(graph, output)) continue;
      if (graph[output.node].type.size() > 0) outputs_[output.node] = &output;
      if (output.overwrites) replaced_.insert(graph.inputs()[*output.overwrites]);
    }
  }

  Fusion run() && {
    for (NodeId id = context_.graph.size() - 1; id >= 0; --id) visit(id);
    fusion_.layouts = std::move(context_.layouts);
    return std::move(fusion_);
  }

 private:
  const Node& node(NodeId id) const { return context_.graph[id]; }
  Group& group(GroupId id) { return fusion_.groups[id]; }

  void visit(NodeId id) {
    std::vector<Demand> demands = std::exchange(demands_[id], {});
    std::ranges::stable_sort(demands, std::greater<>(), &Demand::group);
    if (node(id).op == Op::Result) return visit_result(id, demands);
    if (is_call(node(id).op)) return visit_call(id);
    if (node(id).operands.empty()) return visit_leaf(id, demands);
    if (!demands.empty()) fusion_.last_reader[id] = demands.back().group;
    if (log_sums_.contains(id)) return store_with_log_sums(id, demands);
    if (demands.empty() && outputs_[id] == nullptr) return;
    if (node(id).op == Op::LogSumExp) return log_sums_[node(id).operands[0]].push_back(id);

    Refusal unsettled;
    if (context_.summaries[id].rows != Summary::kNone && !is_view(id) && !is_first_stage(node(id)))
      if (const Demand* first = sole_earliest(demands))
        unsettled = settle_rows_for(context_, group(first->group), *first);
    if (outputs_[id] != nullptr) return store(id, demands, "");
    if (const Refusal refusal = check_fusing(id, demands)) return store(id, demands, *refusal);
    if (demands.back().group < deadline_of(id))
      return store(id, demands, "it is read from an array that is then updated in place");
    if (const Refusal refusal = check_computing_in_readers(id, demands))
      return store(id, demands, unsettled.value_or(*refusal));
    for (const Demand& demand : demands) compute(id, demand);
  }

  void visit_leaf(NodeId id, const std::vector<Demand>& demands) {
    if (const Refusal refusal = check_fusing(id, demands); refusal && !is_in_memory(node(id)))
      return store(id, demands, *refusal);
    if (outputs_[id] != nullptr) store(id, {}, "");
    fusion_.last_reader[id] = fusion_.stored_by[id];
    if (!demands.empty() && (outputs_[id] == nullptr || demands.back().group < fusion_.stored_by[id]))
      fusion_.last_reader[id] = demands.back().group;
  }

  void visit_result(NodeId id, const std::vector<Demand>& demands) {
    if (!demands.empty()) fusion_.last_reader[id] = demands.back().group;
    results_[node(id).operands[0]].push_back({.node = id});
  }

  /// A call stores its results, and not itself.
  void visit_call(NodeId id) {
    const Demand where = place_in_new_group(id);
    group(where.group).stored = std::move(results_[id]);
    for (const StoredNode& result : group(where.group).stored) fusion_.stored_by[result.node] = where.group;
    compute(id, where);
  }

  Refusal check_fusing(NodeId id, const std::vector<Demand>& demands) {
    if (fuses_nothing(node(id).op)) return refuse("it runs as prebuilt code, which fuses nothing");
    if (node(id).op == Op::Scatter) return refuse("any of its values could land anywhere");
    const auto reader = std::ranges::find(demands, Zone::Memory, &Demand::zone);
    if (reader == demands.end()) return std::nullopt;
    if (is_scatter(group(reader->group))) return refuse("it must be complete before a scatter starts");
    const Op anchor = node(*group(reader->group).anchor).op;
    if (is_call(anchor)) return refuse("a {} step reads it from memory", anchor);
    return refuse("{} runs as prebuilt code, which reads it from memory", anchor);
  }

  bool is_scatter(const Group& group) const { return group.anchor && node(*group.anchor).op == Op::Scatter; }
  bool is_view(NodeId id) const { return node(id).op == Op::View || node(id).op == Op::Reshape; }

  /// Whether `id` is one of a series of updates, or an input that an output replaces.
  bool is_writable(NodeId id) const { return changes_part(node(id)) || replaced_.contains(id); }

  /// If `id` is a small part of an array that a later group changes, that group. To read the part any later would
  /// cost a copy of the whole.
  GroupId deadline_of(NodeId id) const {
    if (changed_by_.empty() || node(id).operands.empty()) return kNoGroup;
    NodeId source = node(id).operands[0];
    while (is_view(source)) source = node(source).operands[0];
    const auto changer = changed_by_.find(source);
    const bool repays = changer != changed_by_.end() && is_small_part(node(id).type.size(), node(source).type) &&
                        static_cast<double>(node(source).type.bytes()) > context_.model.launch_bytes;
    return repays ? changer->second : kNoGroup;
  }

  /// The demand of the group that runs first, unless it has several.
  static const Demand* sole_earliest(const std::vector<Demand>& demands) {
    const bool is_sole = demands.size() == 1 || (demands.size() > 1 && demands[0].group != demands[1].group);
    return is_sole ? demands.data() : nullptr;
  }

  Refusal check_kind(NodeId id, const Demand& demand) {
    const Group& reader = group(demand.group);
    if (Refusal refusal = check_size(reader)) return refusal;
    if (Refusal refusal = is_scatter(reader) ? check_beside_scatter(node(id)) : std::nullopt) return refusal;
    if (is_contraction(node(id).op)) return check_contraction(context_, reader, id, demand);
    if (Refusal refusal = check_beside_contraction(context_, reader, id, demand)) return refusal;
    if (node(id).op == Op::Reduce) return check_reduction(context_, reader, id, demand);
    if (node(id).op == Op::Scan) return check_scan(node(id), reader, demand);
    if (node(id).op == Op::Reshape) return check_reshape(node(id), reader, demand);
    return std::nullopt;
  }

  Refusal check_computing_in_readers(NodeId id, const std::vector<Demand>& demands) {
    if (node(id).op == Op::View) return std::nullopt;
    if (is_first_stage(node(id)))
      return refuse("it is the first stage of a reduction that is split to run in parallel");
    const bool is_only_scored = std::ranges::count(demands, Zone::Score, &Demand::zone) == std::ssize(demands);
    if ((node(id).op == Op::Scan || (is_contraction(node(id).op) && !is_only_scored)) && demands.size() > 1)
      return refuse("it is read in {} ways", demands.size());
    for (const Demand& demand : demands)
      if (Refusal refusal = check_kind(id, demand)) return refusal;
    if (node(id).op == Op::Gather)
      if (Refusal refusal = check_gather(context_.graph, id, demands)) return refusal;
    if (node(id).op == Op::Update)
      if (Refusal refusal = check_update(context_.graph, fusion_.groups, id, demands)) return refusal;
    const auto is_score = [&](const Demand& demand) {
      return varies_with_each_score(context_, group(demand.group), id, demand);
    };
    if (is_view(id) || is_contraction(node(id).op) || std::ranges::all_of(demands, is_score)) return std::nullopt;
    Refusal refusal = check_recomputation(context_, fusion_.groups, id, demands);
    if (refusal && is_cheap_to_repeat(context_, fusion_.groups, demands_, id, demands)) return std::nullopt;
    return refusal;
  }

  /// Has the group of `demand` compute `id`, which passes demands on to its operands.
  void compute(NodeId id, const Demand& demand) {
    Group& reader = group(demand.group);
    if (node(id).op == Op::Scan) settle_rows_for_scan(node(id), reader, demand);
    if (demand.zone == Zone::Score) {
      reader.score_products += node(id).op == Op::Contract ? 1 : 0;
    } else if (is_contraction(node(id).op) || fuses_nothing(node(id).op)) {
      reader.anchor = id;
      reader.rows_settled = true;
    }
    if (changes_part(node(id)) && is_writable(node(id).operands[0]))
      changed_by_.emplace(node(id).operands[0], demand.group);
    if (reader.members.empty() || reader.members.back() != id) reader.members.push_back(id);
    reader.operations += operations_in(node(id));
    reader.loads += node(id).op == Op::Gather ? 2 : 0;  // Its check is as much code again.
    reader.reductions += node(id).op == Op::Reduce ? 1 : 0;
    const double each = reader.evaluations(demand, reader.enclosing_loops(demand));
    reader.inner_work =
        std::max(reader.inner_work, each / static_cast<double>(reader.exprs.iterations(reader.all_loops())));
    for (auto& [operand, read] : operand_demands(context_, reader, id, demand))
      add_demand(operand, reader.hoisted(std::move(read)));
  }

  void add_demand(NodeId id, Demand demand) {
    if ((node(id).op == Op::Constant || node(id).op == Op::Iota) && demand.zone != Zone::Memory) return;
    // Only the latest few can be the same group's, and a duplicate that is missed only overstates a cost.
    std::vector<Demand>& known = demands_[id];
    for (Demand& other : std::views::reverse(known) | std::views::take(256)) {
      if (other.group != demand.group || other.zone != demand.zone || other.guard != demand.guard ||
          other.at != demand.at)
        continue;
      const Group& reader = group(demand.group);
      const auto count = [&](const Demand& read) { return reader.evaluations(read, reader.enclosing_loops(read)); };
      // A scan must see every context that it would run in.
      if (count(other) != count(demand) || other.scope.size() > 1 || demand.scope.size() > 1)
        if (other.scope != demand.scope || other.scope_base != demand.scope_base) continue;
      other.complete |= demand.complete;
      return;
    }
    if (node(id).op == Op::Input || node(id).op == Op::Result) ++group(demand.group).loads;
    known.push_back(std::move(demand));
  }

  void store(NodeId id, const std::vector<Demand>& demands, std::string reason) {
    const bool runs_alone = fuses_nothing(node(id).op);
    std::optional<Demand> where = node(id).op == Op::Scatter ? std::optional(place_scatter(id)) : std::nullopt;
    const GroupId first_reader = demands.empty() ? kNoGroup : demands[0].group;
    const GroupId deadline = deadline_of(id);
    if (!where && !runs_alone && first_reader >= deadline) where = place_in_reader(id, demands);
    if (!where && !runs_alone && !context_.summaries[id].follows_anchor)
      where = place_in_sibling(id, std::max(first_reader, deadline));
    if (!where) where = place_in_new_group(id);
    for (const Demand& demand : demands) group(demand.group).loads += demand.group == where->group ? 0 : 1;
    fusion_.stored_by[id] = where->group;
    group(where->group).stored.push_back({id, *where, std::move(reason)});
    compute(id, *where);
  }

  /// Attention's own kernel stores the logsumexp of its rows, so it runs before all the readers of either.
  void store_with_log_sums(NodeId attention, const std::vector<Demand>& demands) {
    const Demand where = place_in_new_group(attention);
    Group& host = group(where.group);
    for (const Demand& demand : demands) ++group(demand.group).loads;
    fusion_.stored_by[attention] = where.group;
    host.stored.push_back({attention, where, "its kernel also saves each row's logsumexp"});
    for (const NodeId id : log_sums_[attention]) {
      Demand row = where;
      for (int axis = 0; axis < node(id).type.rank(); ++axis)
        if (node(id).type.shape[axis] == 1) row.at[axis] = {};
      fusion_.stored_by[id] = where.group;
      host.stored.push_back({id, std::move(row), ""});
      host.members.push_back(id);
    }
    compute(attention, where);
  }

  /// The earliest reader can store the node if it computes each element exactly once anyway.
  std::optional<Demand> place_in_reader(NodeId id, const std::vector<Demand>& demands) {
    const Demand* demand = sole_earliest(demands);
    if (demand == nullptr || demand->zone != Zone::Loops || !demand->complete || demand->guard != kernel::kNoExpr ||
        is_first_stage(node(id)))
      return std::nullopt;
    const Group& reader = group(demand->group);
    const LoopSet used = reader.loops_of(*demand);
    const auto size = static_cast<double>(node(id).type.size());
    const auto is_size = [&](double count) { return std::abs(count - size) < 0.5; };
    const bool once_each = is_size(reader.evaluations(*demand, reader.enclosing_loops(*demand))) &&
                           is_size(demand->share * static_cast<double>(reader.exprs.iterations(used)));
    if (!once_each || (reader.rows & ~used) != 0 || check_kind(id, *demand)) return std::nullopt;
    return *demand;
  }

  /// A group of the same shape that reads the same data, and runs before the node's first reader.
  std::optional<Demand> place_in_sibling(NodeId id, GroupId first_reader) {
    const Summary& summary = context_.summaries[id];
    const auto latest = static_cast<GroupId>(fusion_.groups.size()) - 1;
    for (GroupId sibling = latest; sibling > std::max(first_reader, latest - kSiblingWindow); --sibling) {
      Group& host = group(sibling);
      const auto shares_data = [&](const StoredNode& stored) {
        const Summary& other = context_.summaries[stored.node];
        return (other.sources & summary.sources) != 0 &&
               (other.rows == summary.rows || other.rows == 0 || summary.rows == 0);
      };
      if (host.anchor || std::ranges::none_of(host.stored, shares_data)) continue;
      for (const LoopSet loops : {host.all_loops(), host.rows})
        if (auto demand = walk(id, sibling, loops); demand && !check_kind(id, *demand)) return demand;
    }
    return std::nullopt;
  }

  Demand place_in_new_group(NodeId id) {
    Group& host = fusion_.groups.emplace_back();
    for (const int axis : axes_in_order(id)) host.loops.push_back(host.exprs.add_loop(node(id).type.shape[axis]));
    host.rows = host.all_loops();
    Demand demand = walk(id, static_cast<GroupId>(fusion_.groups.size()) - 1, host.rows).value();
    if (const std::optional<int> axis = backward_axis(context_.graph, id))
      demand.at[*axis] = demand.at[*axis] * -1 + (node(id).type.shape[*axis] - 1);
    return demand;
  }

  /// A scatter's loops run over its values.
  Demand place_scatter(NodeId id) {
    const Shape& shape = node(node(id).operands[1]).type.shape;
    const bool is_ordered = applies_values_in_order(context_.graph, node(id), context_.model);
    const Axes ordered = is_ordered ? colliding_axes(context_.graph, node(id)) : Axes{};
    Group& host = fusion_.groups.emplace_back(Group{.rows_settled = true, .anchor = id});
    Demand demand{static_cast<GroupId>(fusion_.groups.size()) - 1, Coordinates(shape.size())};
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 1) continue;
      const LoopId loop = host.loops.emplace_back(host.exprs.add_loop(shape[axis]));
      demand.at[axis] = host.exprs.counter(loop);
      if (std::ranges::count(ordered, axis) == 0) host.rows |= kernel::only(loop);
    }
    return demand;
  }

  /// The axes that need a loop, in the order that the node will be stored in.
  Axes axes_in_order(NodeId id) const {
    Axes order = outputs_[id] != nullptr ? memory_order(outputs_[id]->strides) : context_.layouts[id].order();
    std::erase_if(order, [&](int axis) { return node(id).type.shape[axis] == 1; });
    return order;
  }

  /// The demand that walks the node with `loops` of a group, if their extents are its own.
  std::optional<Demand> walk(NodeId id, GroupId host_id, LoopSet loops) {
    Group& host = group(host_id);
    const Axes order = axes_in_order(id);
    Demand demand{host_id, Coordinates(node(id).type.rank())};
    auto axis = order.begin();
    for (const LoopId loop : host.loops) {
      if (!kernel::contains(loops, loop)) continue;
      if (axis == order.end() || node(id).type.shape[*axis] != host.exprs.extent(loop)) return std::nullopt;
      demand.at[*axis++] = host.exprs.counter(loop);
    }
    return axis == order.end() ? std::optional(std::move(demand)) : std::nullopt;
  }

  FusionContext context_;
  Fusion fusion_;
  std::vector<std::vector<Demand>> demands_;
  std::vector<const Output*> outputs_;                 // The first output that each node is.
  std::set<NodeId> replaced_;                          // The inputs that outputs overwrite.
  std::map<NodeId, std::vector<StoredNode>> results_;  // Of each call.
  std::map<NodeId, std::vector<NodeId>> log_sums_;     // The `LogSumExp` nodes of each attention, if they are read.
  std::map<NodeId, GroupId> changed_by_;               // The group that makes the next of a series of updates.
};

}  // namespace

bool is_unchanged(const Graph& graph, const Output& output) {
  return output.overwrites && graph.inputs()[*output.overwrites] == output.node;
}

bool is_in_memory(const Node& node) { return node.op == Op::Input && node.as<InputAttrs>().passing != Passing::Value; }

Fusion plan_fusion(const Graph& graph, const CostModel& model) { return Planner(graph, model).run(); }

std::string to_string(const Fusion& fusion) {
  std::string text;
  for (const Group& group : std::views::reverse(fusion.groups)) {
    text += format("group of nodes {}\n", join(std::views::reverse(group.members)));
    for (const StoredNode& stored : group.stored)
      text += format("  stores %{}: {}\n", stored.node, stored.reason.empty() ? "it is an output" : stored.reason);
  }
  return text;
}

}  // namespace thor
