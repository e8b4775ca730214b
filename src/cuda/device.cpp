#include "cuda/device.h"

#include <array>
#include <new>
#include <vector>

#include "cuda/backend.h"
#include "cuda/binary.h"
#include "cuda/runtime/buffer.h"
#include "cuda/runtime/kernel.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/stream.h"
#include "runtime/steps.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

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

Gpu::Gpu(int ordinal)
    : ordinal_(ordinal),
      events_(std::make_unique<EventPool>()),
      memory_(std::make_unique<MemoryPool>(*this, MemoryPool::Kind::Device)),
      pinned_memory_(std::make_unique<MemoryPool>(*this, MemoryPool::Kind::Pinned)) {
  const Driver& api = driver();
  api.check(api.device(&handle_, ordinal), "opening the GPU");
  sm_ = attribute(Attribute::ComputeCapabilityMajor) * 10 + attribute(Attribute::ComputeCapabilityMinor);
}

Gpu::~Gpu() = default;

std::string Gpu::name() const { return format("cuda:{}", ordinal_); }

std::string Gpu::description() const {
  const Driver& api = driver();
  std::array<char, 256> model{};
  size_t bytes = 0;
  api.check(api.device_name(model.data(), model.size() - 1, handle_), "reading the GPU's name");
  api.check(api.device_memory(&bytes, handle_), "reading the GPU's memory size");
  return format("{}, sm_{}, {} multiprocessors, {} MiB", model.data(), sm_, attribute(Attribute::MultiprocessorCount),
                bytes >> 20);
}

const Backend& Gpu::backend() const { return cuda::backend(sm_); }

std::shared_ptr<const Function> Gpu::load(std::string_view binary, const std::string& entry) {
  return std::make_shared<Kernel>(*this, deserialize(binary), entry);
}

int Gpu::attribute(Attribute which) const {
  const Driver& api = driver();
  int value = 0;
  api.check(api.device_attribute(&value, which, handle_), "reading the GPU's properties");
  return value;
}

ContextHandle Gpu::context() {
  if (ContextHandle made = context_) return made;
  const Driver& api = driver();
  const ForkGuard no_exit;
  ContextHandle primary = nullptr;  // Threads that race here get the same one, and it is never released.
  api.check(api.retain_primary_context(&primary, handle_), "creating the GPU's context");
  return context_ = primary;
}

Status* Gpu::status() {
  if (Status* made = status_) return made;
  const ContextScope api = enter();
  const std::lock_guard lock(mutex_);
  if (status_ == nullptr) status_ = new (pinned_memory_->take(sizeof(Status), {.may_wait = false}).address) Status;
  return status_;
}

void Gpu::settle() {
  release_retired();
  if (status_ == nullptr) return;
  const std::lock_guard lock(mutex_);
  // A kernel that is still running may be filling it in, which a negative number shows.
  Status& status = *status_;
  const std::atomic_ref failed(status.failed);
  if (failed <= 0) return;
  const Status recorded = status;
  failed = 0;
  recorded.check();
}

void Gpu::synchronize() {
  {
    const ContextScope api = enter();
    api->check(api->synchronize_context(), "waiting for the GPU");
  }
  settle();
}

void Gpu::empty_cache() {
  release_retired();
  memory_->empty();
  pinned_memory_->empty();
}

int device_count() {
  try {
    return static_cast<int>(gpus().size());
  } catch (const DeviceError&) {
    return 0;
  }
}

Gpu& device(int ordinal) {
  const std::vector<Gpu*>& all = gpus();
  if (ordinal < 0 || ordinal >= std::ssize(all)) {
    throw DeviceError("cuda", "there is no cuda:{}: this process sees {} {}, numbered from 0. See thor.devices().",
                      ordinal, all.size(), all.size() == 1 ? "GPU" : "GPUs");
  }
  return *all[ordinal];
}

Gpu& gpu(Device& device) {
  if (device.is_host()) throw ValueError("device", "this needs a GPU, not the CPU. Use 'cuda' or 'cuda:N'.");
  return static_cast<Gpu&>(device);
}

Gpu& gpu_of(StreamHandle stream) {
  ContextHandle context = nullptr;
  driver().check(driver().stream_context(stream, &context), "finding a stream's GPU");
  const ContextScope api(context);
  DeviceHandle ordinal = 0;
  api->check(api->context_device(&ordinal), "finding a stream's GPU");
  return device(ordinal);
}

Gpu& gpu_holding(const void* memory) {
  int ordinal = 0;
  const Result result = driver().pointer_attribute(&ordinal, PointerAttribute::DeviceOrdinal, address_of(memory));
  if (result != Result::Success) throw ValueError("cuda", "an array's address is in no GPU's memory.");
  return device(ordinal);
}

}  // namespace thor::cuda
