#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ir/graph.h"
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

/// An array in memory, for a kernel that fuses nothing.
struct StoredArray {
  BufferId buffer = -1;
  TensorType type;
  Strides strides;       ///< Any for an operand; gapless and positive for a result, which overlaps no operand.
  bool aligned = false;  ///< To 16 bytes.
};

/// Turns loop nests into machine code for one target. It needs no device, is thread-safe and lives for ever.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;  ///< `x86-64-v4`, `aarch64`, `sm_89`, ...
  virtual const CostModel& cost_model() const = 0;

  /// One kernel that runs all of `sections`, which are independent of each other.
  virtual Schedule schedule(std::span<const kernel::Nest> sections, const CompileOptions& options) const = 0;
  /// For a nest that holds a contraction or attention (see `nest/contraction.h`). `schedule` runs it too, but slowly.
  virtual Schedule contract(const kernel::Nest& nest, const CompileOptions& options) const;
  /// For a nest whose one store goes to indices that are data, so that iterations of its inner loops may collide.
  virtual Schedule scatter(const kernel::Nest& nest, const CompileOptions& options) const = 0;
  virtual Schedule sort(const SortAttrs& attrs, const StoredArray& source, const StoredArray& result) const;
  /// Whether a library runs this convolution. If not, it becomes a contraction.
  virtual bool convolves(const ConvolveAttrs& attrs, const TensorType& input, const TensorType& weight) const;
  virtual Schedule convolve(const ConvolveAttrs& attrs, const StoredArray& input, const StoredArray& weight,
                            const StoredArray& result, const CompileOptions& options) const;

  virtual std::string emit(const kernel::Kernel& kernel) const = 0;  ///< LLVM IR or CUDA C++.
  Stage stage_of(ScheduledKernel scheduled) const;                   ///< Emits it.

  /// The bytes that `Device::load` takes, from `emit`'s text. It may run on a helper thread, after
  /// `compiler_identity` has returned, and must then call no host hook.
  virtual std::string compile(std::string_view source) const = 0;
  /// Everything but the source that decides what `compile` returns. It is part of each cache key.
  virtual std::string compiler_identity() const = 0;
};

}  // namespace thor
