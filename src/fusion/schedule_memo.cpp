#include "fusion/schedule_memo.h"

#include <algorithm>
#include <utility>

namespace thor {
namespace {

using kernel::ExprKind;

/// Every field of some nests, with buffers numbered in order of first use.
struct Spelling {
  std::vector<int64_t> words;
  std::vector<BufferId> buffers;

  template <typename... Fields>
  void add(const Fields&... fields) {
    (spell(fields), ...);
  }

  template <typename Number>
  void spell(Number number) {
    words.push_back(static_cast<int64_t>(number));
  }
  template <typename Item>
  void spell(const std::vector<Item>& items) {
    spell(items.size());
    for (const Item& item : items) spell(item);
  }
  void spell(const kernel::Term& term) { add(term.expr, term.coefficient); }
  void spell(const kernel::Index& index) { add(index.offset, index.terms); }
  void spell(const kernel::Range& range) {
    add(range.loop, range.limit.has_value(), range.limit.value_or(kernel::Index{}));
  }
  void spell(const kernel::Store& store) { add(store.memory, store.index, store.value, store.loops); }
  void spell(const kernel::Memory& memory) {
    const auto number = std::ranges::find(buffers, memory.id) - buffers.begin();
    if (number == std::ssize(buffers)) buffers.push_back(memory.id);
    add(number, memory.aligned, memory.written, memory.partial);
  }
  void spell(const kernel::Nest& nest) {
    add(nest.exprs.loop_count(), nest.exprs.size(), nest.rows, nest.stores);
    for (kernel::LoopId loop = 0; loop < nest.exprs.loop_count(); ++loop) spell(nest.exprs.extent(loop));
    for (kernel::ExprId id = 0; id < nest.exprs.size(); ++id) {
      const kernel::Expr& expr = nest.exprs[id];
      add(expr.kind, expr.dtype, expr.operands, expr.index, expr.number, expr.op, expr.reduction, expr.range);
      if (expr.kind == ExprKind::Load || expr.kind == ExprKind::Argument) spell(expr.memory);
    }
  }
};

}  // namespace

Schedule ScheduleMemo::find_or_make(Op anchor, const std::vector<kernel::Nest>& sections,
                                    const std::function<Schedule()>& make) {
  Spelling spelling;
  spelling.add(anchor, sections);
  const auto known = known_.find(spelling.words);
  if (known == known_.end())
    return known_.emplace(std::move(spelling.words), Known{make(), std::move(spelling.buffers)}).first->second.schedule;

  auto [schedule, buffers] = known->second;
  for (Stage& stage : schedule.stages)
    for (Argument& argument : stage.arguments)
      if (argument.kind == Argument::Kind::Buffer || argument.kind == Argument::Kind::Scalar)
        argument.value = spelling.buffers.at(std::ranges::find(buffers, argument.value) - buffers.begin());
  return std::move(schedule);
}

}  // namespace thor
