#include "runtime/backend.h"

#include <utility>

#include "nest/nest.h"
#include "support/debug.h"
#include "support/error.h"

namespace thor {

Schedule Backend::contract(const kernel::Nest& nest, const CompileOptions& options) const {
  return schedule({&nest, 1}, options);
}

Schedule Backend::sort(const SortAttrs&, const StoredArray&, const StoredArray&) const {
  throw InternalError(format("{} cannot sort", name()));
}

bool Backend::convolves(const ConvolveAttrs&, const TensorType&, const TensorType&) const { return false; }

Schedule Backend::convolve(const ConvolveAttrs&, const StoredArray&, const StoredArray&, const StoredArray&,
                           const CompileOptions&) const {
  throw InternalError(format("{} has no library for convolutions", name()));
}

Stage Backend::stage_of(ScheduledKernel scheduled) const {
  const kernel::Kernel code = shown("schedule", std::move(scheduled.kernel));
  return {.entry = code.name,
          .source = shown("emit", emit(code)),
          .arguments = std::move(scheduled.arguments),
          .launch = scheduled.launch};
}

}  // namespace thor
