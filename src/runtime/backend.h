#pragma once

#include <span>
#include <string>
#include <string_view>

#include "kernel/kernel.h"
#include "runtime/launch.h"

namespace thor {

struct CostModel;
namespace kernel {
struct Nest;
}

struct CompileOptions {
  bool fast_math = false;
};

/// Turns loop nests into machine code for one target. It needs no device, is thread-safe and lives for ever.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;  ///< `x86-64-v4`, `aarch64`, `sm_89`, ...
  virtual const CostModel& cost_model() const = 0;

  /// One kernel that runs all of `sections`, which are independent of each other.
  virtual ScheduledKernel schedule(std::span<const kernel::Nest> sections, const CompileOptions& options) const = 0;
  virtual std::string emit(const kernel::Kernel& kernel) const = 0;  ///< LLVM IR or CUDA C++.

  /// The bytes that `Device::load` takes, from `emit`'s text. It may run on a helper thread, after
  /// `compiler_identity` has returned, and must then call no host hook.
  virtual std::string compile(std::string_view source) const = 0;
  /// Everything but the source that decides what `compile` returns. It is part of each cache key.
  virtual std::string compiler_identity() const = 0;
};

}  // namespace thor
