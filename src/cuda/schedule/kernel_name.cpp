#include "cuda/schedule/kernel_name.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "support/format.h"

namespace thor::cuda {

using namespace kernel;

namespace {

constexpr size_t kMostWords = 4;

struct Word {
  std::string text;
  bool is_telling = true;  ///< The others, such as `add`, are in most kernels, and give way first.
  bool operator==(const Word&) const = default;
};

/// Lists operations in the order of their evaluation, which equal code shares even if its expressions' ids differ.
class Namer {
 public:
  explicit Namer(std::string_view kind) : kind_(kind) {}

  void add(const Nest& nest) {
    std::vector<bool> seen(nest.exprs.size());
    for (const Store& store : nest.stores) {
      for (const Term& term : store.index.terms) seen[term.expr] = true;  // A scatter's index is no `take`.
      visit(nest.exprs, store.value, seen);
    }
  }

  std::string name() {
    if (words_.size() > kMostWords && std::ranges::any_of(words_, &Word::is_telling))
      std::erase_if(words_, [](const Word& word) { return !word.is_telling; });
    std::string name = format("thor_{}", kind_);
    for (const Word& word : std::span(words_).first(std::min(words_.size(), kMostWords))) name += "_" + word.text;
    return words_.empty() && kind_ == "map" ? "thor_map_copy" : name;
  }

 private:
  void visit(const Expressions& exprs, ExprId id, std::vector<bool>& seen) {
    if (seen[id]) return;
    seen[id] = true;
    const Expr& expr = exprs[id];
    for (const ExprId dependency : expr.dependencies()) visit(exprs, dependency, seen);
    if (expr.kind == ExprKind::Scan) kind_ = "scan";
    if (expr.kind == ExprKind::Reduce && kind_ == "map") kind_ = "reduce";
    const std::optional<Word> word = word_for(expr);
    if (word && std::ranges::count(words_, *word) == 0) words_.push_back(*word);
  }

  static std::optional<Word> word_for(const Expr& expr) {
    if (expr.kind == ExprKind::Reduce || expr.kind == ExprKind::Scan) return Word{to_string(expr.reduction)};
    if (expr.kind == ExprKind::Checked) return Word{"take"};
    // Some casts make no code.
    if (expr.kind != ExprKind::Elementwise || expr.op == Op::Cast || expr.op == Op::Bitcast) return std::nullopt;
    return Word{std::string(info(expr.op).name), info(expr.op).cost > 1};
  }

  std::string kind_;
  std::vector<Word> words_;
};

}  // namespace

std::string kernel_name(std::span<const Nest> nests, std::string_view kind) {
  Namer namer(kind);
  for (const Nest& nest : nests) namer.add(nest);
  return namer.name();
}

}  // namespace thor::cuda
