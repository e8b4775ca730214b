#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <ranges>

#include "cuda/schedule/section.h"
#include "cuda/schedule/team.h"
#include "nest/accumulator.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// The registers that a thread may fill with loads before it uses any.
constexpr int kMaxEarlyRegisters = 32;

/// One run through an inner loop.
struct Pass {
  Range range;
  bool is_shared = false;           ///< The team's members take turns; otherwise each runs every iteration.
  Vectors vectors;                  ///< The consecutive iterations in a turn.
  int steps = 1;                    ///< Turns that are written out side by side.
  bool is_resident = false;         ///< Those cover the whole loop.
  std::vector<ExprId> early;        ///< Loads that all those turns issue first.
  std::map<ExprId, Value> carries;  ///< For each scan along it, a variable with its total so far.
  Value mask;                       ///< Of the lanes that are in range in the current turn. It may be absent.

  int lanes() const { return vectors.lanes; }
};

/// A reduction in progress.
struct Running {
  ExprId id;
  Type type;
  Accumulator accumulator;
  std::optional<CompensatedSum> total;  ///< For a long float sum.
};

class RowEvaluator final : public SectionEvaluator {
 public:
  RowEvaluator(const Section& section, const RowLayout& layout)
      : SectionEvaluator(section),
        layout_(layout),
        tuning_(section.tuning),
        team_(builder, section.shared, layout.team_size, section.block_size, layout.interleaved),
        teams_per_block_(section.block_size / layout.team_size) {}

  void run() {
    const std::vector<Axis> axes = axes_of(layout_.rows, {layout_.row_lanes});
    const Value item = item_at(teams_per_block_, team_.number());
    const auto run_row = [&] {
      for (const StoreGroup& stores : group_stores(nest)) run_stores(stores, 0);
    };
    if (layout_.team_size == 1) return builder.when(exists(item, axes), [&] { in_rows(item, axes, {}, run_row); });
    // A team with no row stays, idle, for the sake of the shuffles and barriers.
    if (teams_per_block_ > 1) has_row_ = exists(item, axes);
    in_rows(item, axes, has_row_, run_row);
  }

 private:
  bool team_is_free() const { return layout_.team_size > 1 && std::ranges::none_of(open_, &Pass::is_shared); }

  /// The lanes of an expression's value at this point.
  int lanes_of(ExprId id) const {
    const Binding* vector = vector_binding();
    return vector != nullptr && contains(exprs[id].loops, vector->loop) ? vector->lanes : 1;
  }

  /// Evaluates what the pass needs from outside, and decides how it runs. `deeper` are loops that its body opens.
  Pass prepare(const Range& range, const std::vector<ExprId>& roots, LoopSet deeper) {
    hoist(roots, range.loop, deeper);
    const std::vector<ExprId> body = contents(exprs, roots, only(range.loop), deeper).varying;
    LoopSet nested = deeper;
    for (ExprId id = 0; id < exprs.size(); ++id)
      if (exprs[id].kind == ExprKind::Reduce && contains(exprs[id].loops, range.loop))
        nested |= only(exprs[id].range.loop);

    Pass pass{.range = range};
    const bool is_main = range.loop == layout_.main_loop;
    pass.is_shared = team_is_free() && (is_main || !contains(nested, layout_.main_loop));
    const bool owns_lanes =
        !layout_.interleaved && (pass.is_shared || (layout_.team_size == 1 && is_main && open_.empty()));
    if (owns_lanes) pass.vectors = choose_vectors(nest, accesses(), range.loop);
    pass.is_resident = owns_lanes && is_main && layout_.resident_steps > 0;
    if (pass.is_resident) {
      pass.steps = layout_.resident_steps;
    } else if (nested == 0 && std::ranges::all_of(open_, [](const Pass* outer) { return outer->steps == 1; })) {
      const Dim turn = Dim{pass.lanes()} * (pass.is_shared ? layout_.team_size : 1);
      // Rows give fewer threads than a map of their size does, so each needs more in flight.
      const int wanted =
          overlapped_steps(nest, accesses(), range.loop, pass.lanes() * lanes(), 2 * tuning_.bytes_in_flight);
      pass.steps = power_of_two(ceil_div(pass.vectors.span(exprs.extent(range.loop)), turn), wanted);
    }
    if (pass.steps > 1) pass.early = loads_to_issue_first(pass, body);

    for (const ExprId id : body) {
      const Expr& scan = exprs[id];
      if (scan.kind != ExprKind::Scan || scan.range.loop != range.loop) continue;
      pass.carries[id] = builder.variable(builder.constant(scan_identity(scan.reduction, scan.dtype), lanes_of(id)));
    }
    return pass;
  }

  std::vector<ExprId> loads_to_issue_first(const Pass& pass, const std::vector<ExprId>& body) const {
    std::vector<ExprId> loads;
    int bytes = 0;
    for (const ExprId id : early_loads(only(pass.range.loop))) {
      if (!std::ranges::binary_search(body, id)) continue;
      bytes += pass.steps * pass.lanes() * lanes_of(id) * size_of(exprs[id].dtype);
      if (bytes <= 4 * kMaxEarlyRegisters) loads.push_back(id);
    }
    return loads;
  }

  /// Runs `body` for each of this thread's turns. If `end_of_block` is given, it is run after every `kSumBlock` turns
  /// at most.
  void run_pass(Pass& pass, const std::function<void()>& body, const std::function<void()>& end_of_block = {}) {
    const Value lanes = integer(pass.lanes());
    const Value turn = pass.is_shared ? builder.mul(to_index(team_.size()), lanes) : lanes;
    const Value own = pass.is_shared ? builder.mul(to_index(team_.member()), lanes) : integer(0);
    const auto run_steps = [&](Value start) {
      const auto for_each_step = [&](const std::function<void(int step)>& work) {
        for (int step = 0; step < pass.steps; ++step) {
          const Value first = builder.add(builder.add(start, own), builder.mul(turn, integer(step)));
          const bool may_end = step > 0 || pass.is_shared || pass.range.limit;
          pass.mask = bind_vector(pass.range, pass.vectors, first, {.may_begin = step == 0, .may_end = may_end});
          work(step);
          unbind();
        }
      };
      std::vector<Loaded> loaded;
      for_each_step([&](int) { loaded.push_back(fetch(pass.early)); });
      for_each_step([&](int step) {
        adopt(loaded[step]);
        body();
      });
    };

    // Every thread loops to the extent, even past its own limit, because the body may hold barriers.
    const Value end = builder.add(extent(pass.range.loop), integer(pass.vectors.span(0)));
    const Value stride = builder.mul(turn, integer(pass.steps));
    open_.push_back(&pass);
    if (pass.is_resident) {
      run_steps(integer(0));
    } else if (!end_of_block) {
      builder.loop(integer(0), end, stride, run_steps);
    } else {
      const Value block = builder.mul(turn, integer(kSumBlock));
      builder.loop(integer(0), end, block, [&](Value start) {
        builder.loop(start, builder.min(builder.add(start, block), end), stride, run_steps);
        end_of_block();
      });
    }
    open_.pop_back();
  }

  void run_stores(const StoreGroup& stores, size_t depth) {
    const std::vector<Range>& loops = stores.front()->loops;
    if (depth == loops.size()) return store_once(stores);
    LoopSet deeper = 0;
    for (const Range& range : loops | std::views::drop(depth + 1)) deeper |= only(range.loop);
    Pass pass = prepare(loops[depth], roots_of(stores), deeper);
    run_pass(pass, [&] { run_stores(stores, depth + 1); });
  }

  /// Outside a shared pass every member has the same values, and the first stores them.
  void store_once(const StoreGroup& stores) {
    const std::vector<Value> values = values_of(stores);
    Value wanted = nest.rows.empty() ? has_row_ : Value{};  // Otherwise the rows' bindings carry it.
    if (team_is_free()) wanted = builder.both(wanted, builder.less(team_.member(), builder.integer(1, DType::I32)));
    if (!wanted) return store_all(stores, values);
    for (const ExprId root : roots_of(stores)) value(root);  // Nothing may be first evaluated under the condition.
    builder.when(wanted, [&] { store_all(stores, values); });
  }

  void run_reduction(ExprId reduction) override {
    const Range& range = exprs[reduction].range;
    hoist(exprs[reduction].operands, range.loop);
    if (is_known(reduction)) return;
    const std::vector<ExprId> siblings = ready_siblings(reduction);
    std::vector<ExprId> bodies;
    for (const ExprId id : siblings) bodies.push_back(exprs[id].operands[0]);
    Pass pass = prepare(range, bodies, 0);

    std::vector<Running> running;
    for (const ExprId id : siblings) running.push_back(start(id, pass));
    const auto add_elements = [&] {
      for (const Running& one : running)
        one.accumulator.add(value(exprs[one.id].operands[0]), counter(range.loop, index_dtype), pass.mask);
    };
    const auto end_of_block = [&] {
      for (const Running& one : running)
        if (one.total) move_to_total(one, pass);
    };
    const bool in_blocks = std::ranges::any_of(running, [](const Running& one) { return one.total.has_value(); });
    run_pass(pass, add_elements, in_blocks ? end_of_block : std::function<void()>());

    for (const Running& one : running) {
      const Expr& expr = exprs[one.id];
      Partial partial = one.total ? Partial{one.total->get()} : own_partial(one, pass);
      if (pass.is_shared) partial = team_.reduce(expr.reduction, partial);
      define(one.id, builder.convert(partial.result(), expr.dtype));
    }
  }

  Running start(ExprId id, const Pass& pass) {
    const Expr& expr = exprs[id];
    const DType dtype = exprs[expr.operands[0]].dtype;
    const Type type{dtype, pass.lanes() * lanes_of(id)};
    Running running{id, type, Accumulator(builder, expr.reduction, type, index_dtype)};
    if (expr.reduction == Reduction::Sum && is_float(dtype) && !pass.is_resident)
      running.total.emplace(builder, Type{dtype, lanes_of(id)});
    return running;
  }

  Partial own_partial(const Running& running, const Pass& pass) {
    return fold(builder, exprs[running.id].reduction, running.accumulator.get(), running.type.lanes / pass.lanes());
  }

  void move_to_total(const Running& running, const Pass& pass) {
    running.total->add(own_partial(running, pass).value);
    running.accumulator.set({builder.constant({running.type.dtype, 0})});
  }

  Value step_scan(ExprId scan) override {
    const Expr& expr = exprs[scan];
    const auto owner = std::ranges::find_if(open_.rbegin(), open_.rend(),
                                            [&](const Pass* pass) { return pass->carries.contains(scan); });
    ensure(owner != open_.rend(), "a scan is used outside its loop");
    const Pass& pass = **owner;
    const auto combine = [&](Value a, Value b) { return merge(builder, expr.reduction, {a}, {b}).value; };

    Value own = value(expr.operands[0]);
    if (pass.lanes() > 1) own = builder.splat(own, pass.lanes());
    const Value nothing = builder.constant(scan_identity(expr.reduction, expr.dtype));
    // Other idle lanes come after all the active ones, so what they hold reaches no result.
    if (pass.vectors.anchor) own = builder.select(pass.mask, own, nothing);
    for (int distance = 1; distance < pass.lanes(); distance *= 2) {
      std::vector<int64_t> shifted(pass.lanes());
      for (int lane = 0; lane < pass.lanes(); ++lane) shifted[lane] = pass.lanes() + lane - distance;
      own = combine(builder.shuffle(nothing, own, shifted), own);
    }
    const Value own_total = pass.lanes() > 1 ? builder.slice(own, pass.lanes() - 1, 1) : own;

    const Value carry = builder.get(pass.carries.at(scan));
    if (!pass.is_shared) {
      builder.set(pass.carries.at(scan), combine(carry, own_total));
      return combine(carry, own);
    }
    const Team::Prefix prefix = team_.scan(expr.reduction, own_total);
    builder.set(pass.carries.at(scan), combine(carry, prefix.total));
    return combine(combine(carry, prefix.before), own);
  }

  const RowLayout& layout_;
  const Tuning& tuning_;
  Team team_;
  int teams_per_block_;
  Value has_row_;  ///< Absent if every thread that runs has one.
  std::vector<const Pass*> open_;
};

}  // namespace

void lower(const Section& section, const RowLayout& layout) { RowEvaluator(section, layout).run(); }

}  // namespace thor::cuda
