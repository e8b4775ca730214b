#include "cpu/llvm_library.h"

#include <dlfcn.h>

#include <atomic>

#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"
#include "support/error.h"

namespace thor::cpu {
namespace {

constexpr std::string_view kAdvice = "Run: pip install --force-reinstall 'llvmlite==0.50.*'";

void* open_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) throw DeviceError("cpu", "cannot load LLVM: {}. {}", dlerror(), kAdvice);
  return library;
}

}  // namespace

const std::string& LlvmLibrary::path() {
  // Not a static's initialiser, whose hidden lock would be held across the hook.
  static std::atomic<const std::string*> known{nullptr};
  if (known.load() == nullptr) {
    ensure(static_cast<bool>(host_hooks().locate_library), "nothing was set up to locate llvmlite");
    const auto* located = new std::string(host_hooks().locate_library("llvmlite"));
    if (const std::string* none = nullptr; !known.compare_exchange_strong(none, located)) delete located;
  }
  return *known.load();
}

const LlvmLibrary& LlvmLibrary::get() {
  const std::string& location = path();
  const ForkGuard no_fork;
  static const LlvmLibrary instance(open_library(location));
  return instance;
}

LlvmLibrary::Symbol LlvmLibrary::find(const char* name) const {
  void* address = dlsym(library_, name);
  if (address == nullptr) throw DeviceError("cpu", "{} has no function {}. {}", path(), name, kAdvice);
  return {address};
}

}  // namespace thor::cpu
