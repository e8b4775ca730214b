#include "cuda/backends/architecture.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "../../../kernels/abi.h"
#include "../../../kernels/generic/table.h"
#include "cuda/backends/loader.h"
#include "cuda/binary.h"
#include "runtime/device.h"
#include "runtime/fork_guard.h"

namespace thor::cuda {
namespace {

/// A backend's kernel. The driver first sees it when a plan that uses it is loaded, once for each device.
class StoredKernel final : public Prebuilt {
 public:
  StoredKernel(const ThorImage& image, std::string entry) : image_(image), entry_(std::move(entry)) {}

  std::shared_ptr<const Function> load(Device& device) const override {
    const ForkGuard no_fork;
    static std::mutex mutex;
    // Never destroyed: other threads may still launch them while the process exits.
    static auto& loaded = *new std::map<std::pair<const ThorImage*, const Device*>, std::shared_ptr<const Function>>;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<const Function>& function = loaded[{&image_, &device}];
    if (!function) {
      const Binary binary = {.cubin = {image_.bytes, image_.cubin_size},
                             .ptx = {image_.bytes + image_.cubin_size, image_.ptx_size}};
      function = device.load(serialize(binary), entry_);
    }
    return function;
  }

 private:
  const ThorImage& image_;
  std::string entry_;
};

}  // namespace

const Tuning& Architecture::tuning() const {
  return backend_ ? *static_cast<const Tuning*>(backend_->tuning) : kTuning;
}

Stage Architecture::stage(const Instance& instance, std::vector<Argument> arguments, const Launch& launch) const {
  const ThorBackend contents = backend_ ? *backend_ : ThorBackend{};
  Stage stage = {.entry = instance.entry(),
                 .source = instance.source({contents.headers, contents.header_count}),
                 .arguments = std::move(arguments),
                 .launch = launch};
  const std::span images(contents.images, contents.image_count);
  const auto image =
      std::ranges::find(images, instance.key(), [](const ThorImage& held) { return std::string_view(held.kernel); });
  if (image != images.end() && instance.prelude.empty())
    stage.prebuilt = std::make_shared<StoredKernel>(*image, stage.entry);
  return stage;
}

Architecture architecture(int sm) {
  const std::optional<int> served_by = backend_serving(sm);
  return Architecture(served_by ? load_backend(*served_by).contents : nullptr);
}

}  // namespace thor::cuda
