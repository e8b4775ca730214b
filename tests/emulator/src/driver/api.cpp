#include "driver/api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "driver/graph.h"
#include "driver/state.h"

namespace thor::emulator {
namespace {

constexpr int kUnclaimedFaultStatus = 70;

pid_t owner = 0;
thread_local bool inside_callback = false;

/// The last fault behind each result, which `cuGetErrorString` gives so that it reaches the program's own messages.
std::map<Result, const char*>& explanations() {
  static auto& table = *new std::map<Result, const char*>;
  return table;
}

/// Programs ignore some errors, as in destructors, so a fault that no test claimed also fails the process.
[[gnu::destructor]] void fail_for_unclaimed_faults() {
  if (controls().faults.empty()) return;
  std::fprintf(stderr, "emulator: failing the process for this fault: %s\n", controls().faults.front().c_str());
  std::fflush(nullptr);
  _exit(kUnclaimedFaultStatus);
}

[[gnu::constructor]] void prepare_for_forks() {
  const auto in_child = [] {
    new (&driver_lock()) std::mutex;  // The thread that held it is gone.
    controls().faults.clear();
  };
  pthread_atfork(nullptr, nullptr, in_child);
}

void check_entry(const char* name, Needs needs) {
  ++controls().calls[name];
  if (const auto planted = controls().planted_errors.find(name);
      planted != controls().planted_errors.end() && planted->second.second > 0) {
    --planted->second.second;
    decline(planted->second.first);
  }
  if (needs == Needs::Nothing) return;
  if (inside_callback) fail(Result::NotPermitted, "called from a host callback");
  if (owner == 0) fail(Result::NotInitialized, "called before cuInit");
  if (owner != getpid()) fail(Result::NotInitialized, "called in a child that was forked after cuInit");
  if (needs == Needs::Context) current_device().check_health();
}

const char* symbol_of(Result result) {
  switch (result) {
#define THOR_NAME(name, number, symbol) \
  case Result::name: return #symbol;
    THOR_EMULATOR_RESULTS(THOR_NAME)
#undef THOR_NAME
  }
  return nullptr;
}

}  // namespace

std::mutex& driver_lock() {
  static std::mutex lock;
  return lock;
}

Result enter(const char* name, Needs needs, void (*invoke)(const void*), const void* body) {
  Result result = Result::Success;
  {
    const std::lock_guard lock(driver_lock());
    try {
      check_entry(name, needs);
      invoke(body);
    } catch (const Failure& failure) {
      if (!failure.fault.empty()) report(failure.result, text("%s: %s", name, failure.what()));
      result = failure.result;
    }
  }
  destroy_released_user_objects();
  return result;
}

void run_callback(void (*function)(void*), void* argument) {
  inside_callback = true;
  function(argument);
  inside_callback = false;
}

void report(Result result, const std::string& fault) {
  std::fprintf(stderr, "emulator: %s\n", fault.c_str());
  controls().faults.push_back(fault);
  explanations()[result] = (new std::string(fault))->c_str();  // A driver's strings last for ever.
}

void forget_explanations() { explanations().clear(); }

THOR_EXPORT Result cuInit(unsigned flags) {
  return call(__func__, Needs::Nothing, [&] {
    if (flags != 0) fail(Result::InvalidValue, "the flags must be zero");
    if (owner != 0 && owner != getpid()) decline(Result::NotInitialized);
    if (devices().empty()) decline(Result::NoDevice);
    owner = getpid();
  });
}

THOR_EXPORT Result cuDriverGetVersion(int* version) {
  return call(__func__, Needs::Nothing, [&] { *version = controls().driver_version; });
}

THOR_EXPORT Result cuGetErrorName(Result result, const char** name) {
  *name = symbol_of(result);
  return *name ? Result::Success : Result::InvalidValue;
}

THOR_EXPORT Result cuGetErrorString(Result result, const char** description) {
  const std::lock_guard lock(driver_lock());
  const auto found = explanations().find(result);
  if (found == explanations().end()) return cuGetErrorName(result, description);
  *description = found->second;
  return Result::Success;
}

/// NVRTC crashes if this is missing. NVIDIA's runtime library needs what it would give, and so cannot run here.
THOR_EXPORT Result cuGetExportTable(const void** table, const void* /*identifier*/) {
  *table = nullptr;
  return Result::NotSupported;
}

THOR_EXPORT Result cuGetProcAddress_v2(const char* name, void** function, int /*version*/, uint64_t /*flags*/,
                                       int* status) {
  void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = nullptr;
  for (const char* suffix : {"_v2", "", "WithFlags"}) {
    if (!*function && std::string_view(name).starts_with("cu"))
      *function = dlsym(self, text("%s%s", name, suffix).c_str());
  }
  give(status, *function == nullptr);
  return Result::Success;
}

}  // namespace thor::emulator
