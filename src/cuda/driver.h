#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "cuda/driver_api.h"

namespace thor::cuda {

/// The entry points of an initialised driver.
struct Driver {
#define THOR_DECLARE(member, symbol, type) std::add_pointer_t<type> member = nullptr;
  THOR_DRIVER_FUNCTIONS(THOR_DECLARE)
#undef THOR_DECLARE

  std::string describe(Result result) const;
  /// Throws `DeviceError` unless `result` is success.
  void check(Result result, std::string_view operation) const;
};

/// Opens and initialises the driver at first use. Throws `DeviceError`, with the cause and the fix, if it is missing,
/// too old or has no GPU, or if this process was forked after it had started.
const Driver& driver();

/// Makes a context current on this thread, and puts the caller's back afterwards.
class ContextScope {
 public:
  explicit ContextScope(ContextHandle context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  const Driver* operator->() const { return &driver_; }

 private:
  const Driver& driver_;
};

}  // namespace thor::cuda
