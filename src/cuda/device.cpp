#include "cuda/device.h"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "cuda/backend.h"
#include "cuda/binary.h"
#include "cuda/driver.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it copies without throwing.
};

DeviceAddress address_of(const void* memory) { return reinterpret_cast<DeviceAddress>(memory); }
void* key(LaunchKey value) { return reinterpret_cast<void*>(value); }

class Gpu final : public Device {
 public:
  explicit Gpu(int ordinal) : ordinal_(ordinal) {
    const Driver& api = driver();
    api.check(api.device(&handle_, ordinal), "opening the GPU");
    sm_ = attribute(Attribute::ComputeCapabilityMajor) * 10 + attribute(Attribute::ComputeCapabilityMinor);
  }

  std::string name() const override { return format("cuda:{}", ordinal_); }
  bool is_host() const override { return false; }
  const Backend& backend() const override { return cuda::backend(sm_); }

  std::string description() const override {
    const Driver& api = driver();
    std::array<char, 256> model{};
    size_t bytes = 0;
    api.check(api.device_name(model.data(), model.size() - 1, handle_), "reading the GPU's name");
    api.check(api.device_memory(&bytes, handle_), "reading the GPU's memory size");
    return format("{}, sm_{}, {} multiprocessors, {} MiB", model.data(), sm_, attribute(Attribute::MultiprocessorCount),
                  bytes / kMebibyte);
  }

  void* allocate(size_t bytes) override {
    const ContextScope api = enter();
    DeviceAddress address = 0;
    const Result result = api->allocate(&address, std::max<size_t>(bytes, 1));  // The driver refuses zero bytes.
    if (result == Result::OutOfMemory) {
      size_t available = 0;
      size_t total = 0;
      api->memory_info(&available, &total);
      throw OutOfMemory(
          format("{}: out of memory: {} bytes are needed, and {} of {} MiB are free. Free other arrays "
                 "or work in smaller batches.",
                 name(), bytes, available / kMebibyte, total / kMebibyte));
    }
    api->check(result, "allocating memory");
    return reinterpret_cast<void*>(address);
  }

  void release(void* memory, size_t /*bytes*/) noexcept override {
    if (memory) destroy_when_idle([&](const ContextScope& api) { api->free(address_of(memory)); });
  }

  void upload(void* destination, const void* host, size_t bytes) override {
    if (bytes == 0) return;
    const ContextScope api = enter();
    api->check(api->copy_to_device(address_of(destination), host, bytes, stream()), "copying to the GPU");
    api->check(api->synchronize(stream()), "waiting for the GPU");
  }

  void download(void* host, const void* source, size_t bytes) override {
    if (bytes == 0) return;
    const ContextScope api = enter();
    api->check(api->copy_to_host(host, address_of(source), bytes, stream()), "copying from the GPU");
    api->check(api->synchronize(stream()), "waiting for the GPU");
  }

  std::shared_ptr<const Function> load(std::string_view binary, const std::string& entry) override;

  /// The legacy default stream, which is ordered with other libraries' default streams.
  static StreamHandle stream() { return nullptr; }

  /// A context costs hundreds of megabytes, so merely listing a GPU does not make one.
  ContextScope enter() {
    const Driver& api = driver();
    const std::lock_guard lock(mutex_);
    if (!context_) api.check(api.retain_primary_context(&context_, handle_), "creating the GPU's context");
    return ContextScope(context_);
  }

  /// Runs `destroy` once queued work has finished. In a forked child, or once the driver has shut down, there is
  /// nothing left to destroy.
  template <typename Destroy>
  void destroy_when_idle(Destroy destroy) noexcept {
    try {
      const ContextScope api = enter();
      api->synchronize(stream());
      destroy(api);
    } catch (const std::exception&) {
      return;
    }
  }

 private:
  int attribute(Attribute which) const {
    const Driver& api = driver();
    int value = 0;
    api.check(api.device_attribute(&value, which, handle_), "reading the GPU's properties");
    return value;
  }

  int ordinal_;
  DeviceHandle handle_ = 0;
  int sm_ = 0;
  std::mutex mutex_;
  ContextHandle context_ = nullptr;  ///< The primary one, which other libraries share.
};

class GpuFunction final : public Function {
 public:
  GpuFunction(Gpu& gpu, const Binary& binary, const std::string& entry) : gpu_(gpu) {
    const ContextScope api = gpu_.enter();
    // PTX needs a driver as new as its compiler, and a cubin does not, so the cubin comes first.
    Result result = api->load_module(&module_, binary.cubin.data());
    if (result != Result::Success) result = api->load_module(&module_, binary.ptx.c_str());
    if (result == Result::UnsupportedPtxVersion) {
      throw DeviceError("cuda",
                        "the NVIDIA driver is too old for this NVRTC. Update the driver, or install the NVRTC "
                        "of the CUDA version that nvidia-smi shows.");
    }
    api->check(result, "loading a kernel");
    result = api->find_function(&function_, module_, entry.c_str());
    if (result != Result::Success) api->unload_module(module_);
    api->check(result, "finding a kernel");
  }

  ~GpuFunction() override {
    gpu_.destroy_when_idle([&](const ContextScope& api) { api->unload_module(module_); });
  }
  GpuFunction(const GpuFunction&) = delete;
  GpuFunction& operator=(const GpuFunction&) = delete;

  void launch(const Launch& launch, std::span<const uint64_t> parameters) const override {
    if (launch.tasks == 0) return;
    if (!takes_parameter_table(parameters.size())) return enqueue(launch, parameters);
    const auto release = [&](void* memory) { gpu_.release(memory, parameters.size_bytes()); };
    const std::unique_ptr<void, decltype(release)> table(gpu_.allocate(parameters.size_bytes()), release);
    gpu_.upload(table.get(), parameters.data(), parameters.size_bytes());
    enqueue(launch, std::array<uint64_t, 1>{address_of(table.get())});
  }

 private:
  void enqueue(const Launch& launch, std::span<const uint64_t> parameters) const {
    ensure(launch.tasks <= std::numeric_limits<int32_t>::max(), "a GPU schedule asked for too many blocks");
    size_t bytes = parameters.size_bytes();
    std::array<void*, 5> packed = {key(LaunchKey::BufferPointer), const_cast<uint64_t*>(parameters.data()),
                                   key(LaunchKey::BufferSize), &bytes, key(LaunchKey::End)};
    const ContextScope api = gpu_.enter();
    api->check(api->launch(function_, static_cast<unsigned>(launch.tasks), 1, 1, launch.block_size, 1, 1,
                           launch.shared_bytes, Gpu::stream(), nullptr, bytes > 0 ? packed.data() : nullptr),
               "launching a kernel");
  }

  Gpu& gpu_;
  ModuleHandle module_ = nullptr;
  FunctionHandle function_ = nullptr;
};

std::shared_ptr<const Function> Gpu::load(std::string_view binary, const std::string& entry) {
  return std::make_shared<GpuFunction>(*this, deserialize(binary), entry);
}

const std::vector<Gpu*>& gpus() {
  const Driver& api = driver();
  // Never destroyed: arrays may outlive static destructors.
  static const auto& all = *new std::vector<Gpu*>([&] {
    int count = 0;
    api.check(api.device_count(&count), "counting GPUs");
    std::vector<Gpu*> found;
    found.reserve(count);
    for (int ordinal = 0; ordinal < count; ++ordinal) found.push_back(new Gpu(ordinal));
    return found;
  }());
  return all;
}

}  // namespace

int device_count() {
  try {
    return static_cast<int>(gpus().size());
  } catch (const DeviceError&) {
    return 0;
  }
}

Device& device(int ordinal) {
  const std::vector<Gpu*>& all = gpus();
  if (ordinal < 0 || ordinal >= std::ssize(all)) {
    throw DeviceError("cuda", "there is no cuda:{}: this process sees {} {}, numbered from 0. See thor.devices().",
                      ordinal, all.size(), all.size() == 1 ? "GPU" : "GPUs");
  }
  return *all[ordinal];
}

}  // namespace thor::cuda
