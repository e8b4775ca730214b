#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "kernel/kernel.h"

namespace thor::kernel {

/// The instructions of a kernel under construction, and where each one goes among the bodies that are still open.
class Regions {
 public:
  /// References stay valid as instructions are added.
  const Instruction& operator[](Value value) const;

  Value append(Instruction instruction);         ///< To the innermost body.
  Value append_to_top(Instruction instruction);  ///< Before any open control instruction.
  /// A visible instruction that equals this one, or else a new one in the outermost body that may hold it.
  Value share(Instruction instruction);
  /// Appends `control`, whose body `fill` builds.
  void nest(Instruction control, const std::function<void(Value)>& fill);

  Kernel release();

 private:
  struct Region {
    Value owner;
    int floor = 0;  ///< The depth of the innermost `If`, which nothing is hoisted past.
    std::vector<Value> body;
  };
  struct Home {
    Value owner;
    int depth = 0;
  };

  int depth() const { return static_cast<int>(open_.size()) - 1; }
  bool visible(Value value) const;
  Value place(Instruction instruction, int depth);
  Value record(Instruction instruction);

  std::deque<Instruction> instructions_;
  std::vector<Home> homes_;
  std::vector<Region> open_{1};
  std::unordered_map<uint64_t, Value> shared_;
};

}  // namespace thor::kernel
