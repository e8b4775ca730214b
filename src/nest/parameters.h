#pragma once

#include <string>
#include <vector>

#include "kernel/builder.h"
#include "nest/expressions.h"
#include "runtime/launch.h"

namespace thor::kernel {

/// The parameters of the kernel being built, with their values for the shapes at hand.
class Parameters {
 public:
  explicit Parameters(Builder& builder) : builder_(builder) {}

  /// A slot of its own, even if another holds the same value: sharing by coincidence would make a new kernel.
  Value scalar(Scalar value);
  Value integer(Dim value, DType dtype = DType::I64) { return scalar(Scalar::from_int(dtype, value)); }

  Value buffer(Memory memory, DType dtype);
  Value argument(Memory memory, DType dtype);
  Value status();
  Value workspace(int64_t byte_offset, DType dtype, bool written);  ///< A slot of its own.

  /// Completes the builder's kernel.
  ScheduledKernel finish(std::string name, Launch launch);

 private:
  int slot_of(Argument::Kind kind, int64_t value);

  Builder& builder_;
  std::vector<Argument> arguments_;
};

}  // namespace thor::kernel
