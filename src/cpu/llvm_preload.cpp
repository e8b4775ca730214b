#include "cpu/llvm_preload.h"

#include <unistd.h>

#include <atomic>
#include <exception>
#include <thread>

#include "cpu/llvm_compiler.h"
#include "cpu/llvm_library.h"
#include "runtime/disk_cache.h"
#include "runtime/system.h"

namespace thor::cpu {
namespace {

// Not `host_isa()`, which would read its setting before first use.
#ifdef __aarch64__
constexpr Isa kBaseline = Isa::Neon;
#else
constexpr Isa kBaseline = Isa::Sse4;
#endif

/// Compiling this registers the passes and faults in the code generator's pages.
constexpr std::string_view kWarmUp = R"(
define void @warm_up(ptr %data) nounwind {
  %x = load <4 x float>, ptr %data
  %y = fmul <4 x float> %x, splat (float 3.0)
  store <4 x float> %y, ptr %data
  ret void
})";

/// The process in which the thread is running, so that a forked child does not wait for it.
std::atomic<pid_t> preloading_in{0};

void set_finished() {
  preloading_in = 0;
  preloading_in.notify_all();
}

void preload() {
  try {
    compile_llvm(kWarmUp, kBaseline);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first compilation reports it.
  }
  set_finished();
}

}  // namespace

void start_llvm_preload() noexcept {
  try {
    if (!DiskCache().is_empty() || thread_count() == 1) return;
    LlvmLibrary::path();  // It calls a host hook, which the other thread may not.
    preloading_in = getpid();
    std::thread(preload).detach();
  } catch (const std::exception&) {
    set_finished();
  }
}

void wait_for_llvm_preload() { preloading_in.wait(getpid()); }

}  // namespace thor::cpu
