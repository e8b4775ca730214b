#include "cuda/libraries/library.h"

#include <dlfcn.h>

#include <utility>

#include "cuda/device.h"
#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

class LibraryCall final : public Prebuilt {
 public:
  using Prepare = std::function<std::shared_ptr<const Function>(Device&)>;
  explicit LibraryCall(Prepare prepare) : prepare_(std::move(prepare)) {}

  std::shared_ptr<const Function> load(Device& device) const override {
    const ContextScope scope = gpu(device).enter();
    const BesideCapture beside;  // Making a handle allocates.
    return prepare_(device);
  }

 private:
  Prepare prepare_;
};

}  // namespace

Library::Library(std::string_view name, const std::string& path)
    : name_(name), handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) throw DeviceError(name_, "it did not load ({})", dlerror());
}

void* Library::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (!address) throw DeviceError(name_, "it lacks {}", symbol);
  return address;
}

void Library::require(size_t version, size_t oldest, size_t cuda_version) const {
  if (version < oldest) throw DeviceError(name_, "it is version {}, and Thor needs {} or later", version, oldest);
  const size_t driver = driver_version();
  if (driver > 0 && driver / 1000 < cuda_version / 1000)
    throw DeviceError(name_, "it is for CUDA {}, and the driver supports CUDA {}", cuda_version / 1000, driver / 1000);
}

Library* open_library(std::string_view name, const std::function<Library*(const std::string& path)>& open) {
  const HostHooks& hooks = host_hooks();
  const std::string path = hooks.locate_optional_library ? hooks.locate_optional_library(name) : "";
  if (path.empty()) return nullptr;
  std::string problem;
  {
    const ForkGuard no_fork;
    static std::mutex mutex;
    static auto& opened = *new std::map<std::string, Library*>;
    const std::scoped_lock lock(mutex);
    const auto [place, is_new] = opened.try_emplace(path);
    try {
      return is_new ? place->second = open(path) : place->second;
    } catch (const DeviceError& error) {
      problem = error.what();
    }
  }
  hooks.warn(
      format("Thor runs its own kernels instead of {} ({}). Run `pip install --upgrade 'thor-cuda[cudnn]'`, or "
             "'thor-cuda[cudnn-cu13]' beside other CUDA 13 packages.",
             path, problem));
  return nullptr;
}

Stage library_stage(std::string description, std::vector<Argument> arguments,
                    std::function<std::shared_ptr<const Function>(Device&)> prepare) {
  return {.source = "// " + std::move(description) + "\n",
          .prebuilt = std::make_shared<LibraryCall>(std::move(prepare)),
          .arguments = std::move(arguments)};
}

}  // namespace thor::cuda
