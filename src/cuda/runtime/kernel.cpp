#include "cuda/runtime/kernel.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "cuda/backend.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/nvtx.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

void* key(LaunchKey value) { return reinterpret_cast<void*>(value); }

}  // namespace

Kernel::Kernel(Gpu& gpu, const Binary& binary, std::string entry) : gpu_(gpu), name_(std::move(entry)) {
  const ContextScope api = gpu_.enter();
  Result result = load(api, binary);
  if (result == Result::OutOfMemory) {  // Code lives in the GPU's memory, all of which may be in Thor's cache.
    gpu_.memory().empty();
    result = load(api, binary);
  }
  if (result == Result::OutOfMemory)
    gpu_.memory().throw_out_of_memory(std::max(binary.cubin.size(), binary.ptx.size()));
  if (result == Result::UnsupportedPtxVersion) {
    throw DeviceError("cuda",
                      "the NVIDIA driver is too old for this NVRTC. Update the driver, or install the NVRTC "
                      "of the CUDA version that nvidia-smi shows.");
  }
  api->check(result, "loading a kernel");
}

/// PTX needs a driver as new as its compiler, and a cubin does not, so the cubin comes first.
Result Kernel::load(const ContextScope& api, const Binary& binary) {
  const BesideCapture beside;
  Result result = binary.cubin.empty() ? Result::NoBinaryForGpu : api->load_module(&module_, binary.cubin.data());
  const bool is_unsuited = result == Result::NoBinaryForGpu;
  if (result != Result::Success && result != Result::OutOfMemory)
    result = api->load_module(&module_, binary.ptx.c_str());
  if (result != Result::Success) return result;
  if (is_unsuited) stop_assembling(gpu_.sm());
  result = api->find_function(&function_, module_, name_.c_str());  // A lazy driver uploads the code only now.
  if (result != Result::Success) api->unload_module(module_);
  return result;
}

Kernel::~Kernel() {
  try {
    const ContextScope api = gpu_.enter();
    api->synchronize_context();
    api->unload_module(module_);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): after a fork or at exit, there is nothing to unload.
  }
}

void Kernel::launch(const Launch& launch, std::span<const uint64_t> parameters, StreamHandle stream) const {
  const NvtxRange range(name_.c_str());
  const KernelCall call(*this, launch, parameters);
  const KernelNodeParameters& node = call.get();
  const Driver& api = driver();
  api.check(
      api.launch(node.function, node.grid_x, 1, 1, node.block_x, 1, 1, node.shared_bytes, stream, nullptr, node.extra),
      "launching a kernel");
}

/// Needed once static and dynamic shared memory together pass 48 KiB. The limit only grows, as launches share it.
void Kernel::allow_shared_bytes(int bytes) const {
  if (bytes <= allowed_shared_bytes_) return;
  const std::lock_guard lock(mutex_);
  if (bytes <= allowed_shared_bytes_) return;
  const Driver& api = driver();
  api.check(api.set_function_attribute(function_, FunctionAttribute::MaxDynamicSharedBytes, bytes),
            "reserving a kernel's shared memory");
  allowed_shared_bytes_ = bytes;
}

KernelCall::KernelCall(const Kernel& kernel, const Launch& launch, std::span<const uint64_t> parameters)
    : bytes_(parameters.size_bytes()),
      extra_{key(LaunchKey::BufferPointer), const_cast<uint64_t*>(parameters.data()), key(LaunchKey::BufferSize),
             &bytes_, key(LaunchKey::End)},
      node_{.function = kernel.function_,
            .grid_x = static_cast<unsigned>(launch.tasks),
            .block_x = static_cast<unsigned>(launch.block_size),
            .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
            .extra = bytes_ > 0 ? extra_.data() : nullptr} {
  ensure(launch.tasks <= std::numeric_limits<int32_t>::max(), "a GPU schedule asked for too many blocks");
  kernel.allow_shared_bytes(static_cast<int>(launch.shared_bytes));
}

}  // namespace thor::cuda
