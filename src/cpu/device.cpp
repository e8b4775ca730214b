#include "cpu/device.h"

#include <array>
#include <fstream>

#include "cpu/backend.h"
#include "cpu/object_loader.h"
#include "cpu/thread_pool.h"
#include "runtime/allocation.h"
#include "runtime/float_mode.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::cpu {
namespace {

using KernelSignature = void(const uint64_t* parameters, int64_t task_begin, int64_t task_end, void* scratch);

constexpr int64_t kScratchOnStack = 8192;
constexpr int64_t kScratchSpacing = 4096;  // Prefetchers stay in a page, so threads don't take each other's lines.

class KernelCall final : public Work {
 public:
  KernelCall(KernelSignature* kernel, const uint64_t* parameters, std::byte* scratch, int64_t scratch_stride = 0)
      : kernel_(kernel), parameters_(parameters), scratch_(scratch), scratch_stride_(scratch_stride) {}

  void run(int64_t begin, int64_t end, int thread) const noexcept override {
    const IeeeFloatMode float_mode;
    kernel_(parameters_, begin, end, scratch_ + thread * scratch_stride_);
  }

 private:
  KernelSignature* kernel_;
  const uint64_t* parameters_;
  std::byte* scratch_;
  int64_t scratch_stride_;
};

class CpuFunction final : public Function {
 public:
  explicit CpuFunction(const Image& image) : code_(image) {}

  void launch(const Launch& launch, std::span<const uint64_t> parameters, StreamHandle /*stream*/) const override {
    auto* kernel = code_.entry<KernelSignature>();
    if (launch.parallel && launch.tasks > 1) {
      ThreadPool& pool = ThreadPool::get();
      const int64_t stride = launch.scratch_bytes > 0 ? round_up(launch.scratch_bytes, 64) + kScratchSpacing : 0;
      const Allocation scratch(stride * pool.threads());
      pool.run(launch.tasks, KernelCall(kernel, parameters.data(), scratch.data(), stride));
    } else if (launch.scratch_bytes > kScratchOnStack) {
      const Allocation scratch(launch.scratch_bytes);
      KernelCall(kernel, parameters.data(), scratch.data()).run(0, launch.tasks, 0);
    } else {
      alignas(64) std::array<std::byte, kScratchOnStack> scratch;
      KernelCall(kernel, parameters.data(), scratch.data()).run(0, launch.tasks, 0);
    }
  }

 private:
  LoadedImage code_;
};

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

class CpuDevice final : public Device {
 public:
  /// Reads the settings now, so that a bad one is reported at first use and not by the first large array.
  CpuDevice() : isa_(host_isa()) { ThreadPool::get(); }

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    const int threads = ThreadPool::get().threads();
    return format("{}, {}, {} thread{}", processor_name(), isa_, threads, threads == 1 ? "" : "s");
  }
  bool is_host() const override { return true; }
  const Backend& backend() const override { return cpu::backend(isa_); }

  std::shared_ptr<const Function> load(std::string_view binary, const std::string& entry) override {
    return std::make_shared<CpuFunction>(link_object(binary, entry));
  }

 private:
  Isa isa_;
};

}  // namespace

Device& device() {
  static Device& instance = *new CpuDevice;
  return instance;
}

}  // namespace thor::cpu
