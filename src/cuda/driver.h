#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "cuda/driver_api.h"
#include "runtime/fork_guard.h"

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

/// The newest CUDA that the driver supports, such as 12080, or zero if there is none. This does not start the driver.
int driver_version();

/// Whether this process was forked after the driver had started. It must then take none of the runtime's locks.
bool is_forked() noexcept;

inline DeviceAddress address_of(const void* memory) { return reinterpret_cast<DeviceAddress>(memory); }

/// Makes a context current on this thread, and puts the caller's back afterwards. Forks and the process's exit wait
/// for it, so no other library's deleter and no host hook may run inside one.
class ContextScope {
 public:
  explicit ContextScope(ContextHandle context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  const Driver* operator->() const { return &driver_; }

 private:
  const Driver& driver_;
  ForkGuard guard_;
  ContextHandle outer_;  ///< That of the enclosing scope.
};

/// Lets this thread allocate and wait without spoiling a graph that it, or any other thread, is capturing.
class BesideCapture {
 public:
  BesideCapture() { driver().exchange_capture_mode(&mode_); }
  ~BesideCapture() { driver().exchange_capture_mode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  CaptureMode mode_ = CaptureMode::Relaxed;
};

}  // namespace thor::cuda
