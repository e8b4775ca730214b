#include <algorithm>
#include <limits>
#include <optional>

#include "cpu/schedule/section.h"
#include "nest/accumulator.h"

namespace thor::cpu {
namespace {

using kernel::Accumulator;
using kernel::Builder;
using kernel::Partial;

/// One reduction of a pass. A long float sum is taken in short blocks, each with a fresh accumulator, whose totals are
/// added with compensation; any other keeps its accumulator throughout.
class Running {
 public:
  Running(Builder& builder, Reduction reduction, kernel::Type type, int unrolled_lanes, DType position_dtype,
          bool is_short)
      : builder_(builder), reduction_(reduction), type_(type), position_dtype_(position_dtype) {
    if (reduction == Reduction::Sum && is_float(type.dtype) && !is_short) {
      total_.emplace(builder, type);
    } else {
      restart(unrolled_lanes);
    }
  }

  bool uses_blocks() const { return total_.has_value(); }
  const Accumulator& accumulator() const { return *accumulator_; }

  void begin_block(int lanes) {
    if (total_) restart(lanes);
  }
  void end_block() const {
    if (total_) total_->add(fold(builder_, reduction_, accumulator_->get(), type_.lanes).value);
  }
  void begin_tail() {
    const Partial so_far = total_ ? Partial{} : fold(builder_, reduction_, accumulator_->get(), type_.lanes);
    restart(type_.lanes);
    if (so_far.value) accumulator_->set(so_far);
  }
  Value result(int lanes) const {
    return fold(builder_, reduction_, total_ ? Partial{total_->get()} : accumulator_->get(), lanes).result();
  }

 private:
  void restart(int lanes) {
    accumulator_.emplace(builder_, reduction_, kernel::Type{type_.dtype, lanes}, position_dtype_);
  }

  Builder& builder_;
  Reduction reduction_;
  kernel::Type type_;
  DType position_dtype_;
  std::optional<kernel::CompensatedSum> total_;
  std::optional<Accumulator> accumulator_;
};

}  // namespace

void Section::run_reduction(ExprId reduction) {
  const kernel::Range& range = exprs[reduction].range;
  hoist(exprs[reduction].operands, range.loop);
  const std::vector<ExprId> reductions = ready_siblings(reduction);
  LoopBody body;
  for (const ExprId id : reductions) body.roots.push_back(exprs[id].operands[0]);
  const Pass pass = open_pass(range, body, reductions);

  const int result_lanes = lanes_of(reduction);
  const int tail_lanes = pass.takes_lanes ? vectorization_.lanes() : result_lanes;
  const int main_lanes = pass.takes_lanes ? pass.lanes : result_lanes;
  const Dim length = exprs.extent(range.loop);
  const bool is_short = pass.takes_lanes ? pass.is_short : length <= kernel::kSumBlock;
  const DType position_dtype = length < std::numeric_limits<int32_t>::max() / 2 ? DType::I32 : DType::I64;
  std::vector<Running> running;
  running.reserve(reductions.size());
  for (size_t k = 0; k < reductions.size(); ++k)
    running.emplace_back(builder, exprs[reductions[k]].reduction, kernel::Type{exprs[body.roots[k]].dtype, tail_lanes},
                         main_lanes, position_dtype, is_short);

  const Body accumulate = [&] {
    const Value mask = pass.takes_lanes ? builder.both(active_lanes(), fresh_lanes_) : Value{};
    const Value position = counter(range.loop, position_dtype);
    for (size_t k = 0; k < running.size(); ++k) running[k].accumulator().add(value(body.roots[k]), position, mask);
  };
  const Value zero = builder.integer(0);
  const Value end = trip_count(range);
  const Value middle = end_of_main_loop(zero, end, pass.lanes);
  if (std::ranges::any_of(running, &Running::uses_blocks)) {
    const Value block = builder.integer(Dim{kernel::kSumBlock} * pass.lanes);
    builder.loop(zero, middle, block, [&](Value start) {
      for (Running& each : running) each.begin_block(main_lanes);
      sweep(pass, start, builder.min(builder.add(start, block), middle), Tail::None, accumulate);
      for (const Running& each : running) each.end_block();
    });
  } else {
    sweep(pass, zero, middle, Tail::None, accumulate);
  }
  if (pass.tail != Tail::None) {
    for (Running& each : running) each.begin_tail();
    sweep(pass, middle, end, pass.tail, accumulate);
    for (const Running& each : running) each.end_block();
  }
  for (size_t k = 0; k < running.size(); ++k)
    define(reductions[k], builder.convert(running[k].result(result_lanes), exprs[reductions[k]].dtype));
}

}  // namespace thor::cpu
