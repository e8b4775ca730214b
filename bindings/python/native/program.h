#pragma once

#include "python.h"

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "arrays.h"
#include "call.h"
#include "ir/graph.h"
#include "runtime/executable.h"

namespace thor::python {

/// A graph that is ready to run on NumPy arrays.
class Program {
 public:
  /// With no `device`, the reference interpreter runs it. The inputs that `staged` marks cannot be used where they
  /// lie: each run copies them to the layout that the graph states, and back again if it overwrites them.
  Program(const Graph& graph, const std::vector<bool>& staged, Device* device, bool fast_math);

  /// Reads input `k` from `call.operands[sources[k]]`, and appends each fresh output to those operands.
  void run(Call& call, std::span<const size_t> sources) const;

 private:
  struct Input {
    size_t bytes = 0;
    bool by_value = false;
    bool overwritten = false;
    std::optional<ArrayMaker> staging;
  };
  struct Output {
    std::optional<ArrayMaker> fresh;
    size_t overwrites = 0;
  };
  using Pointers = std::span<void* const>;

  void execute(Pointers inputs, Pointers outputs) const;
  void execute_through_copies(Pointers inputs, Pointers outputs) const;

  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  Device* device_;
  std::unique_ptr<Graph> interpreted_;
  std::unique_ptr<Executable> executable_;
  bool holds_gil_ = false;
};

}  // namespace thor::python
