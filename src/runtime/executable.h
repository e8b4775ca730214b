#pragma once

#include <span>

#include "runtime/steps.h"

namespace thor {

/// Compiles the kernels of `plan` that no cache holds. It needs no device.
void compile(const Plan& plan);

/// A plan with its code loaded on the host. Any number of threads may run it at once.
class Executable {
 public:
  Executable(const Plan& plan, Device& device);

  /// Pointers are as for `interpret`. Throws `IndexError`, or `std::bad_alloc` for the temporaries.
  void run(std::span<void* const> inputs, std::span<void* const> outputs) const;

  /// Whether a run is so short that a caller need not release its own locks for it.
  bool is_brief() const { return steps_.is_brief(); }

 private:
  Steps steps_;
};

}  // namespace thor
