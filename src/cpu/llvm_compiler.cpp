#include "cpu/llvm_compiler.h"

#include <sys/stat.h>

#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "cpu/llvm_library.h"
#include "runtime/fork_guard.h"
#include "support/error.h"

namespace thor::cpu {
namespace {

using Handle = LlvmLibrary::Handle;
using Owned = std::unique_ptr<void, void (*)(Handle)>;

constexpr int kCodegenLevel = 2;
constexpr std::string_view kPasses = "sroa";  // What `optimize` runs, for the cache key.

#ifdef __aarch64__
constexpr bool kHostIsArm = true;
#else
constexpr bool kHostIsArm = false;
#endif

/// Code is for a level, never for a model of processor, so one cache serves every machine of that level.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features;
};

Target target_of(Isa isa) {
  if (isa == Isa::Neon) return {.triple = "aarch64-unknown-linux-gnu", .cpu = "generic", .features = "+neon"};
  return {.triple = "x86_64-unknown-linux-gnu", .cpu = to_string(isa)};
}

/// A string that LLVM returns through a parameter.
class OutputText {
 public:
  explicit OutputText(const LlvmLibrary& llvm) : llvm_(llvm) {}
  ~OutputText() { llvm_.dispose_text(text_); }
  OutputText(const OutputText&) = delete;
  OutputText& operator=(const OutputText&) = delete;

  const char** receive() { return &text_; }
  const char* get() const { return text_ != nullptr ? text_ : ""; }

 private:
  const LlvmLibrary& llvm_;
  const char* text_ = nullptr;
};

/// Registers the host's target, or for a cross-compilation all of them, which is slower. LLVM's registry has no lock,
/// so the result keeps it from changing.
std::shared_lock<std::shared_mutex> use_target(const LlvmLibrary& llvm, Isa isa) {
  static std::shared_mutex registry;
  static std::once_flag native;
  static std::once_flag foreign;
  if ((isa == Isa::Neon) == kHostIsArm) {
    std::call_once(native, [&] {
      const std::scoped_lock lock(registry);
      llvm.initialize_native_target();
      llvm.initialize_native_printer();
    });
  } else {
    std::call_once(foreign, [&] {
      const std::scoped_lock lock(registry);
      llvm.initialize_all_target_infos();
      llvm.initialize_all_targets();
      llvm.initialize_all_target_mcs();
      llvm.initialize_all_printers();
    });
  }
  return std::shared_lock(registry);
}

Owned create_machine(const LlvmLibrary& llvm, const Target& target) {
  OutputText error(llvm);
  Handle found = llvm.find_target(target.triple.c_str(), error.receive());
  if (found == nullptr) throw DeviceError("cpu", "this llvmlite cannot compile for {}: {}", target.triple, error.get());
  Handle machine = llvm.create_machine(found, target.triple.c_str(), target.cpu.c_str(), target.features.c_str(),
                                       kCodegenLevel, "pic", "small", /*print=*/0, /*jit=*/0, /*abi=*/"");
  ensure(machine != nullptr, "LLVM made no target machine");
  return {machine, llvm.dispose_machine};
}

/// A target machine spends a tenth of a small compilation on tables that it then keeps, so machines are used again.
/// Each serves one thread at a time.
class IdleMachines {
 public:
  /// Never destroyed: LLVM's own globals may have gone first.
  static IdleMachines& get() {
    static IdleMachines& instance = *new IdleMachines;
    return instance;
  }

  Owned take(const LlvmLibrary& llvm, Isa isa) {
    const std::scoped_lock lock(mutex_);
    std::vector<Owned>& idle = idle_[isa];
    if (idle.empty()) return create_machine(llvm, target_of(isa));
    Owned machine = std::move(idle.back());
    idle.pop_back();
    return machine;
  }

  void give(Isa isa, Owned machine) {
    const std::scoped_lock lock(mutex_);
    idle_[isa].push_back(std::move(machine));
  }

 private:
  std::mutex mutex_;
  std::map<Isa, std::vector<Owned>> idle_;
};

/// Verifies too, because the code generator ends the process on bad IR.
Owned parse(const LlvmLibrary& llvm, Handle context, const std::string& source) {
  OutputText error(llvm);
  Owned module(llvm.parse(context, source.c_str(), error.receive()), llvm.dispose_module);
  if (!module || llvm.verify(module.get(), error.receive()) != 0) {
    throw InternalError("LLVM rejected a kernel: {}", error.get());
  }
  return module;
}

void retarget(const LlvmLibrary& llvm, Handle module, Handle machine, const Target& target) {
  const Owned layout(llvm.create_layout(machine), llvm.dispose_layout);
  OutputText description(llvm);
  llvm.describe_layout(layout.get(), description.receive());
  llvm.set_layout(module, description.get());
  llvm.set_triple(module, target.triple.c_str());
}

void optimize(const LlvmLibrary& llvm, Handle module, Handle machine) {
  const Owned tuning(llvm.create_tuning(), llvm.dispose_tuning);
  const Owned builder(llvm.create_pass_builder(machine, tuning.get()), llvm.dispose_pass_builder);
  const Owned passes(llvm.create_passes(), llvm.dispose_passes);
  llvm.add_sroa(passes.get());
  llvm.run_passes(passes.get(), module, builder.get());
}

std::string emit_object(const LlvmLibrary& llvm, Handle module, Handle machine) {
  OutputText error(llvm);
  const Owned buffer(llvm.emit(machine, module, /*as_object=*/1, error.receive()), llvm.dispose_buffer);
  if (!buffer) throw InternalError("LLVM could not compile a kernel: {}", error.get());
  return {llvm.buffer_start(buffer.get()), llvm.buffer_size(buffer.get())};
}

/// With a machine and a context of its own, a compilation shares nothing with other threads.
std::string compile(const LlvmLibrary& llvm, Handle machine, const std::string& source, const Target& target) {
  const Owned context(llvm.create_context(), llvm.dispose_context);
  const Owned module = parse(llvm, context.get(), source);
  retarget(llvm, module.get(), machine, target);
  optimize(llvm, module.get(), machine);
  return emit_object(llvm, module.get(), machine);
}

}  // namespace

std::string compile_llvm(std::string_view source, Isa isa) {
  const LlvmLibrary& llvm = LlvmLibrary::get();
  const ForkGuard no_fork;
  const auto registry = use_target(llvm, isa);
  Owned machine = IdleMachines::get().take(llvm, isa);
  std::string object = compile(llvm, machine.get(), std::string(source), target_of(isa));
  IdleMachines::get().give(isa, std::move(machine));
  return object;
}

std::string llvm_identity(Isa isa) {
  struct stat library{};
  stat(LlvmLibrary::path().c_str(), &library);  // If it is missing, loading it says so.
  const Target target = target_of(isa);
  return format("llvmlite of {} bytes, modified at {}; {} {} {} -O{} {}", library.st_size, library.st_mtime,
                target.triple, target.cpu, target.features, kCodegenLevel, kPasses);
}

}  // namespace thor::cpu
