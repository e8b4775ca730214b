#pragma once

#include "python.h"

#include <optional>
#include <span>
#include <vector>

#include "arrays.h"
#include "call.h"
#include "ir/graph.h"

namespace thor::python {

/// A graph that is ready to run on the operands of a call.
class Program {
 public:
  virtual ~Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// Reads input `k` from `call.operands[sources[k]]`, and appends each fresh output to those operands.
  void run(Call& call, std::span<const size_t> sources) const;

 protected:
  using Pointers = std::span<void* const>;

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

  /// The inputs that `staged` marks cannot be used where they lie: each run copies them to the layout that the graph
  /// states, and back again if it overwrites them. This class does that for those on the host.
  Program(const Graph& graph, const std::vector<bool>& staged);

  /// `addresses` are those of the inputs' first elements.
  virtual void execute(Call& call, std::span<const size_t> sources, Pointers addresses) const = 0;

  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

void bind_gpu_program(nb::module_& module);

}  // namespace thor::python
