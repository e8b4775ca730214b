#include <algorithm>
#include <deque>
#include <optional>
#include <set>
#include <utility>

#include "nest/rewriter.h"
#include "nest/transforms.h"
#include "support/arithmetic.h"

namespace thor::kernel {
namespace {

// Cutting copies code. Past these bounds, what is left keeps its selects and masks.
constexpr size_t kMaxSections = 32;
constexpr ExprId kFreeGrowth = 256;

/// Where the conditions on `loop` alone change their answer, with both ends.
std::set<Dim> cut_points(const Nest& nest, LoopId loop) {
  std::set<Dim> points{0, nest.exprs.extent(loop)};
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind != ExprKind::NonNegative || expr.loops != only(loop)) continue;
    const Dim step = nest.exprs.stride(expr.index, loop).value_or(0);
    if (step == 0 || expr.index.terms.size() != 1) continue;
    points.insert(step > 0 ? ceil_div(-expr.index.offset, step) : floor_div(expr.index.offset, -step) + 1);
  }
  return points;
}

bool changes_nothing(const Nest& nest, const Store& store) {
  const Expr& value = nest.exprs[store.value];
  return value.kind == ExprKind::Load && value.operands.empty() && value.memory.id == store.memory.id &&
         value.index == store.index;
}

std::vector<Nest> cut(const Nest& nest, LoopId loop, const std::set<Dim>& points) {
  std::vector<Nest> pieces;
  for (auto start = points.begin(); std::next(start) != points.end(); ++start) {
    const Dim extent = *std::next(start) - *start;
    const auto same = std::ranges::find(pieces, extent, [&](const Nest& other) { return other.exprs.extent(loop); });
    Nest& piece = same != pieces.end() ? *same : pieces.emplace_back(blank_like(nest));
    piece.exprs.set_extent(loop, extent);
    Rewriter rewriter(nest, piece);
    rewriter.replace(loop,
                     extent == 1 ? Replacement{{}, {*start}} : Replacement{{loop}, piece.exprs.counter(loop) + *start});
    rewriter.copy_all();
  }
  for (Nest& piece : pieces) {
    std::erase_if(piece.stores, [&](const Store& store) { return changes_nothing(piece, store); });
    piece = compact(piece);
  }
  std::erase_if(pieces, [](const Nest& piece) { return piece.stores.empty(); });
  return pieces;
}

std::optional<std::vector<Nest>> cut_outermost(const Nest& nest) {
  for (const LoopId row : nest.rows)
    if (const std::set<Dim> points = cut_points(nest, row); points.size() > 2) return cut(nest, row, points);
  return std::nullopt;
}

ExprId code_size(const Nest& nest) { return nest.exprs.size() + static_cast<ExprId>(nest.stores.size()); }

}  // namespace

std::vector<Nest> cut_into_sections(Nest nest) {
  ExprId room = code_size(nest) + kFreeGrowth;
  std::vector<Nest> sections;
  std::deque<Nest> pending;
  pending.push_back(std::move(nest));
  for (; !pending.empty(); pending.pop_front()) {
    if (std::optional<std::vector<Nest>> pieces = cut_outermost(pending.front())) {
      ExprId growth = -code_size(pending.front());
      for (const Nest& piece : *pieces) growth += code_size(piece);
      if (growth <= room && sections.size() + pending.size() - 1 + pieces->size() <= kMaxSections) {
        room -= growth;
        std::ranges::move(*pieces, std::back_inserter(pending));
        continue;
      }
    }
    sections.push_back(std::move(pending.front()));
  }
  return sections;
}

}  // namespace thor::kernel
