#pragma once

#include <memory>
#include <span>

#include "runtime/device.h"
#include "runtime/plan.h"

namespace thor {

/// Compiles the kernels of `plan` that no cache holds. It needs no device.
void compile(const Plan& plan);

/// A plan with its code loaded on a device. Any number of threads may run it at once.
class Executable {
 public:
  Executable(const Plan& plan, Device& device);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Pointers are as for `interpret`, but into the device's memory (inputs passed by value excepted). On a GPU, fresh
  /// outputs must come from `Device::allocate`. Throws `IndexError`, or `std::bad_alloc` for the temporaries.
  void run(std::span<void* const> inputs, std::span<void* const> outputs) const;

  /// Whether a run is so short that a caller need not release its own locks for it.
  bool is_brief() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace thor
