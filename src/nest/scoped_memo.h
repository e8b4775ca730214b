#pragma once

#include <ranges>
#include <unordered_map>
#include <utility>
#include <vector>

#include "nest/expressions.h"

namespace thor::kernel {

/// Remembers something about each expression, for as long as the loops that it depends on keep their meaning.
template <typename T>
class ScopedMemo {
 public:
  /// Opens a scope in which `rebound` mean something new.
  void enter(LoopSet rebound) { scopes_.push_back({rebound}); }
  void leave() { scopes_.pop_back(); }

  const T* find(ExprId id, LoopSet loops) const {
    for (const Scope& scope : std::views::reverse(scopes_)) {
      if (const auto entry = scope.entries.find(id); entry != scope.entries.end()) return &entry->second;
      if ((scope.rebound & loops) != 0) break;
    }
    return nullptr;
  }

  const T& remember(ExprId id, T value) { return scopes_.back().entries[id] = std::move(value); }

 private:
  struct Scope {
    LoopSet rebound = 0;
    std::unordered_map<ExprId, T> entries;
  };
  std::vector<Scope> scopes_{1};
};

}  // namespace thor::kernel
