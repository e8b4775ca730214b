#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <utility>

#include "support/error.h"

namespace thor::cuda {
namespace {

constexpr int kOldestVersion = 12000;
constexpr std::string_view kForkAdvice =
    "CUDA cannot be used in a process that was forked after CUDA had started. Start workers with multiprocessing's "
    "'spawn' or 'forkserver' method, or fork before the first use of a GPU";

std::atomic<bool> started{false};
bool forked = false;
[[maybe_unused]] const int kRegistered = pthread_atfork(nullptr, nullptr, [] { forked = started; });

thread_local ContextHandle entered = nullptr;

void* open_library() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL); }

template <typename Function>
void resolve(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  if (!function) throw DeviceError("cuda", "the NVIDIA driver lacks {}. Install driver 525 or newer.", symbol);
}

void initialize(const Driver& api) {
  switch (const Result result = api.initialize(0)) {
    case Result::Success: return;
    case Result::NoDevice:
      throw DeviceError("cuda", "the NVIDIA driver found no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
    case Result::DriverMismatch:
      throw DeviceError("cuda", "libcuda.so.1 does not match the NVIDIA kernel module. Reboot after a driver update.");
    case Result::NotInitialized:
      throw DeviceError("cuda", "the driver did not start: {}. {}.", api.describe(result), kForkAdvice);
    default: throw DeviceError("cuda", "the driver did not start: {}. Check nvidia-smi.", api.describe(result));
  }
}

Driver open_driver() {
  const ForkGuard no_fork;
  void* library = open_library();
  if (!library) {
    throw DeviceError("cuda",
                      "no NVIDIA driver was found ({}). Install driver 525 or newer (in a container, pass it a GPU), "
                      "or use device=\"cpu\". Planning and compiling for a GPU need no driver.",
                      dlerror());
  }
  Driver api;
  // The version comes first, so that an old driver is reported as old rather than as lacking a symbol.
  resolve(library, "cuDriverGetVersion", api.version);
  int version = 0;
  if (api.version(&version) == Result::StubLibrary) {
    throw DeviceError("cuda", "libcuda.so.1 is the toolkit's stub, not a driver. Take 'stubs' out of LD_LIBRARY_PATH.");
  }
  if (version < kOldestVersion) {
    throw DeviceError("cuda", "the NVIDIA driver is too old: it supports CUDA {}.{}. Install driver 525 or newer.",
                      version / 1000, version % 1000 / 10);
  }
#define THOR_RESOLVE(member, symbol, type) resolve(library, #symbol, api.member);
  THOR_DRIVER_FUNCTIONS(THOR_RESOLVE)
#undef THOR_RESOLVE
  initialize(api);
  return api;
}

}  // namespace

std::string Driver::describe(Result result) const {
  const char* name = nullptr;
  const char* text = nullptr;
  if (error_name(result, &name) != Result::Success || error_string(result, &text) != Result::Success) {
    return format("CUDA error {}", static_cast<int>(result));
  }
  return format("{} ({})", text, name);
}

void Driver::check(Result result, std::string_view operation) const {
  if (result != Result::Success) throw DeviceError("cuda", "{} failed: {}.", operation, describe(result));
}

const Driver& driver() {
  if (forked) throw DeviceError("cuda", "{}.", kForkAdvice);
  static const Driver* const api = [] {
    started = true;  // Before it opens, so that a child never waits for an opening that a fork cut short.
    try {
      return new Driver(open_driver());
    } catch (const DeviceError&) {
      started = false;  // A child should be told the real cause.
      throw;
    }
  }();
  return *api;
}

int driver_version() {
  void* const library = open_library();
  if (!library) return 0;
  const auto ask = reinterpret_cast<decltype(Driver::version)>(dlsym(library, "cuDriverGetVersion"));
  int version = 0;
  return ask && ask(&version) == Result::Success ? version : 0;
}

bool is_forked() noexcept { return forked; }

ContextScope::ContextScope(ContextHandle context) : driver_(driver()), outer_(entered) {
  if (context != outer_) driver_.check(driver_.push_context(context), "entering the GPU's context");
  entered = context;
}

ContextScope::~ContextScope() {
  ContextHandle popped = nullptr;
  if (std::exchange(entered, outer_) != outer_) driver_.pop_context(&popped);
}

}  // namespace thor::cuda
