#include "cpu/llvm_preload.h"

#include <unistd.h>

#include <atomic>
#include <exception>
#include <thread>

#include "cpu/llvm_compiler.h"
#include "cpu/llvm_emitter/writer.h"
#include "cpu/llvm_library.h"
#include "runtime/disk_cache.h"
#include "runtime/system.h"

namespace thor::cpu {
namespace {

/// Compiling this registers the passes, leaves a target machine ready, and faults in the code generator's pages. It
/// has what most kernels have: a loop, a variable, a broadcast, a choice and a reduction across lanes.
constexpr std::string_view kWarmUp = R"(
  %most = alloca <32 x float>
  store <32 x float> splat (float 3.0), ptr %most
  %data = load ptr, ptr %parameters
  %scalar = load float, ptr %scratch
  %first = insertelement <32 x float> poison, float %scalar, i32 0
  %factor = shufflevector <32 x float> %first, <32 x float> poison, <32 x i32> zeroinitializer
  %end = call i64 @llvm.smin.i64(i64 %task_end, i64 1000)
  br label %loop
loop:
  %row = phi i64 [%task_begin, %entry], [%next, %loop]
  %offset = mul i64 %row, %task_end
  %address = getelementptr float, ptr %data, i64 %offset
  %x = load <32 x float>, ptr %address, align 4
  %y = fmul <32 x float> %x, %factor
  %old = load <32 x float>, ptr %most
  %above = fcmp ogt <32 x float> %old, %y
  %new = select <32 x i1> %above, <32 x float> %old, <32 x float> %y
  store <32 x float> %new, ptr %most
  %next = add i64 %row, 1
  %more = icmp slt i64 %next, %end
  br i1 %more, label %loop, label %done
done:
  %low = shufflevector <32 x float> %new, <32 x float> poison, <2 x i32> <i32 0, i32 1>
  %high = shufflevector <32 x float> %new, <32 x float> poison, <2 x i32> <i32 30, i32 31>
  %sum = fadd <2 x float> %low, %high
  store <2 x float> %sum, ptr %data)";

/// The process in which the thread is running, so that a forked child does not wait for it.
std::atomic<pid_t> preloading_in{0};

void set_finished() {
  preloading_in = 0;
  preloading_in.notify_all();
}

void preload() {
  try {
    const Isa isa = best_isa();  // Not `host_isa()`, which would read its setting before first use.
    llvm::Writer kernel(isa);
    kernel.line("{}", kWarmUp);
    compile_llvm(kernel.finish("warm_up"), isa);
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
