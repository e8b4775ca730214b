#include "nest/split_scans.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "nest/accumulator.h"
#include "nest/rewriter.h"
#include "support/arithmetic.h"

namespace thor::kernel {
namespace {

/// The loop that every scan runs along and every store sits in, if no reduction needs it whole.
std::optional<LoopId> scanned_loop(const Nest& nest) {
  const std::vector<Range>& loops = nest.stores.front().loops;
  if (loops.empty() || loops.front().limit) return std::nullopt;
  const LoopId loop = loops.front().loop;
  bool has_scan = false;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    has_scan |= expr.kind == ExprKind::Scan;
    if (expr.kind == ExprKind::Scan && expr.range.loop != loop) return std::nullopt;
    if (expr.kind == ExprKind::Reduce && expr.range.loop == loop) return std::nullopt;
  }
  const auto is_inside = [&](const Store& store) { return !store.loops.empty() && store.loops[0] == loops.front(); };
  return has_scan && std::ranges::all_of(nest.stores, is_inside) ? std::optional(loop) : std::nullopt;
}

std::vector<Nest> split_section(Nest nest, const ChunkLength& chunk_length, Workspace& workspace);

class ScanSplitter {
 public:
  ScanSplitter(const Nest& nest, LoopId loop, Dim length, Workspace& workspace)
      : chunked_(blank_like(nest)), workspace_(workspace) {
    const Dim extent = nest.exprs.extent(loop);
    chunk_ = exprs().add_loop(ceil_div(extent, length));
    exprs().set_extent(loop, length);
    const Index start = exprs().counter(chunk_) * length;
    Rewriter rewriter(nest, chunked_);
    rewriter.replace(loop, {{loop}, start + exprs().counter(loop)});
    rewriter.copy_all();
    chunked_.rows.push_back(chunk_);
    range_ = {loop, Index{extent} - start};
    for (Store& store : chunked_.stores) store.loops.front() = range_;
    for (const LoopId row : chunked_.rows) slot_ = slot_ * exprs().extent(row) + exprs().counter(row);
  }

  /// The stages for each round's totals and carries, and then the one that stores the results.
  std::vector<Nest> run(const ChunkLength& chunk_length) && {
    add_carries();
    std::vector<Nest> stages;
    const std::vector<LoopId> whole_rows(chunked_.rows.begin(), chunked_.rows.end() - 1);
    for (const Round& round : rounds_) {
      stages.push_back(compact({exprs(), chunked_.rows, round.totals}));
      std::ranges::move(split_section(compact({exprs(), whole_rows, round.carries}), chunk_length, workspace_),
                        std::back_inserter(stages));
    }
    stages.push_back(compact(chunked_));
    return stages;
  }

 private:
  /// Scans of scans take a round each, since their totals need the carries of the round before.
  struct Round {
    std::vector<Store> totals;
    std::vector<Store> carries;
  };

  Expressions& exprs() { return chunked_.exprs; }

  /// Rebuilds every expression on scans that start from their chunk's carry.
  void add_carries() {
    const ExprId count = exprs().size();
    std::vector<ExprId> rebuilt(count);
    std::vector<size_t> rounds_before(count);
    const auto rebuild = [&](const Index& index) {
      Index result{index.offset};
      for (const Term& term : index.terms) result = result + Index::of(rebuilt[term.expr]) * term.coefficient;
      return result;
    };
    for (ExprId id = 0; id < count; ++id) {
      Expr expr = exprs()[id];
      for (const ExprId used : expr.dependencies())
        rounds_before[id] = std::max(rounds_before[id], rounds_before[used]);
      for (ExprId& operand : expr.operands) operand = rebuilt[operand];
      expr.index = rebuild(expr.index);
      rebuilt[id] = exprs().add(expr);
      if (expr.kind != ExprKind::Scan) continue;
      const ExprId carry = carry_of(expr, rounds_before[id]++);
      rebuilt[id] = exprs().elementwise(combiner(expr.reduction), expr.dtype, {carry, rebuilt[id]});
    }
    for (Store& store : chunked_.stores) {
      store.value = rebuilt[store.value];
      store.index = rebuild(store.index);
    }
  }

  /// What the earlier chunks of the row come to.
  ExprId carry_of(const Expr& scan, size_t round) {
    const auto written = [](Memory memory) { return Memory{memory.id, memory.aligned, true}; };
    const Memory totals = workspace_.add(chunked_.row_count() * size_of(scan.dtype));
    const Memory carries = workspace_.add(chunked_.row_count() * size_of(scan.dtype));
    Expr running = scan;
    running.operands = {exprs().load(totals, scan.dtype, slot_, kNoExpr)};
    running.range = {chunk_};
    rounds_.resize(std::max(rounds_.size(), round + 1));
    rounds_[round].totals.push_back({written(totals), slot_, total_of(scan)});
    rounds_[round].carries.push_back({written(carries), slot_, exprs().add(running), {{chunk_}}});

    const ExprId has_carry = exprs().non_negative(exprs().counter(chunk_) + -1);
    const ExprId carry = exprs().load(carries, scan.dtype, slot_ + -1, has_carry);
    const ExprId nothing = exprs().literal(scan_identity(scan.reduction, scan.dtype));
    return exprs().elementwise(Op::Where, scan.dtype, {has_carry, carry, nothing});
  }

  ExprId total_of(const Expr& scan) {
    const ExprId total = exprs().reduce(scan.reduction, range_, scan.operands[0]);
    if (scan.reduction != Reduction::Sum || !is_float(scan.dtype)) return total;
    // A running sum of negative zeros stays negative, whereas a reduction starts from a positive one.
    const ExprId is_negative = exprs().elementwise(Op::SignBit, DType::Bool, {scan.operands[0]});
    const ExprId all_negative = exprs().reduce(Reduction::Min, range_, is_negative);
    const ExprId minus_one = exprs().literal(Scalar::from_double(scan.dtype, -1));
    const ExprId negative_total = exprs().elementwise(Op::CopySign, scan.dtype, {total, minus_one});
    return exprs().elementwise(Op::Where, scan.dtype, {all_negative, negative_total, total});
  }

  Nest chunked_;
  Workspace& workspace_;
  LoopId chunk_ = 0;
  Range range_;  ///< Of one chunk.
  Index slot_;   ///< Of a chunk's total, and of its carry.
  std::vector<Round> rounds_;
};

std::vector<Nest> split_section(Nest nest, const ChunkLength& chunk_length, Workspace& workspace) {
  const std::optional<LoopId> loop = nest.exprs.loop_count() < kMaxLoops ? scanned_loop(nest) : std::nullopt;
  if (const std::optional<Dim> length = loop ? chunk_length(nest, *loop) : std::nullopt)
    return ScanSplitter(nest, *loop, *length, workspace).run(chunk_length);
  return {std::move(nest)};
}

}  // namespace

Memory Workspace::add(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  offsets_.push_back(bytes_);
  bytes_ += round_up(bytes, kAlignment);
  return {.id = -static_cast<int32_t>(offsets_.size()), .aligned = true};
}

void Workspace::bind(std::vector<Argument>& arguments) const {
  // Other negative ids are the caller's, such as a product's turned operand.
  for (Argument& argument : arguments)
    if (argument.kind == Argument::Kind::Buffer && argument.value < 0 && -argument.value <= std::ssize(offsets_))
      argument = {Argument::Kind::Workspace, offsets_.at(-1 - argument.value)};
}

Dim repeated_work(const Nest& nest, LoopId loop) {
  Dim work = 0;
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (const Expr& expr = nest.exprs[id]; expr.kind == ExprKind::Reduce && !contains(expr.loops, loop))
      work = std::max(work, nest.exprs.iterations((expr.loops | only(expr.range.loop)) & ~loop_set(nest.rows)));
  return work;
}

std::vector<std::vector<Nest>> split_scans(std::span<const Nest> sections, const ChunkLength& chunk_length,
                                           Workspace& workspace) {
  std::vector<std::vector<Nest>> stages;
  std::vector<Nest> last_stage;
  for (const Nest& section : sections) {
    std::vector<Nest> nests = split_section(section, chunk_length, workspace);
    last_stage.push_back(std::move(nests.back()));
    nests.pop_back();
    for (Nest& nest : nests) stages.push_back({std::move(nest)});
  }
  stages.push_back(std::move(last_stage));
  return stages;
}

}  // namespace thor::kernel
