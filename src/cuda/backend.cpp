#include "cuda/backend.h"

#include <atomic>
#include <map>
#include <mutex>

#include "cuda/contraction/contract.h"
#include "cuda/emitter.h"
#include "cuda/libraries/convolution.h"
#include "cuda/libraries/cublas.h"
#include "cuda/nvrtc.h"
#include "cuda/routines/plain.h"
#include "cuda/routines/sort.h"
#include "cuda/schedule/scatter.h"
#include "cuda/schedule/schedule.h"
#include "fusion/cost_model.h"
#include "runtime/fork_guard.h"
#include "support/format.h"

namespace thor::cuda {
namespace {

CostModel cost_model_for(const Tuning& tuning) {
  return {
      .launch_bytes = tuning.launch_bytes,
      .bytes_per_addition = tuning.bytes_per_addition,
      .enough_rows = tuning.multiprocessors,
      .enough_columns = 8 * 1024,
      .longest_serial_row = 32 * 1024,
      .longest_serial_column = 2048,
      .longest_cached_column = 2048,
      .cache_bytes = tuning.cache_bytes,
      .chunk_elements = 8 * 1024,
      .shortest_column_chunk = 128,
      .contraction_tile = 128,
      .widest_attention_head = 256,
      .sorts_to_scatter = true,
  };
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int sm) : sm_(sm) {}

  std::string name() const override { return format("sm_{}", sm_); }

  const CostModel& cost_model() const override {
    const Tuning& tuning = architecture(sm_).tuning();
    const ForkGuard no_fork;
    std::call_once(has_cost_model_, [&] { cost_model_ = cost_model_for(tuning); });
    return cost_model_;
  }

  Schedule schedule(std::span<const kernel::Nest> sections, const CompileOptions& options) const override {
    if (sections.size() == 1)
      if (std::optional<Schedule> plain = schedule_if_plain(architecture(sm_), sections[0])) return *std::move(plain);
    return schedule_for_gpu(sections, options, architecture(sm_).tuning(), *this);
  }

  Schedule contract(const kernel::Nest& nest, const CompileOptions& options) const override {
    if (std::optional<Schedule> library = schedule_with_cublas(nest, options)) return *std::move(library);
    if (std::optional<Schedule> tiled = schedule_with_templates(nest, sm_, options)) return *std::move(tiled);
    return Backend::contract(nest, options);
  }

  Schedule scatter(const kernel::Nest& nest, const CompileOptions& options) const override {
    return {{stage_of(schedule_scatter(nest, options))}};
  }

  Schedule sort(const SortAttrs& attrs, const StoredArray& source, const StoredArray& result) const override {
    return schedule_sort(architecture(sm_), attrs, source, result);
  }

  bool convolves(const ConvolveAttrs& attrs, const TensorType& input, const TensorType& weight) const override {
    return suits_cudnn(sm_, attrs, input, weight);
  }

  Schedule convolve(const ConvolveAttrs& attrs, const StoredArray& input, const StoredArray& weight,
                    const StoredArray& result, const CompileOptions& options) const override {
    return schedule_with_cudnn(*this, attrs, input, weight, result, options);
  }

  std::string emit(const kernel::Kernel& kernel) const override { return emit_cuda(kernel); }
  std::string compile(std::string_view source) const override {
    return serialize(compile_with_nvrtc(source, sm_, product_).binary);
  }
  std::string compiler_identity() const override {
    return format("{} {}{}", name(), nvrtc_identity(), product_ == Product::Ptx ? " ptx" : "");
  }

  void stop_assembling() { product_ = Product::Ptx; }

 private:
  int sm_;
  std::atomic<Product> product_{Product::CubinAndPtx};
  // Made at first use, so that naming a target does not load its backend.
  mutable std::once_flag has_cost_model_;
  mutable CostModel cost_model_;
};

CudaBackend& find_backend(int sm) {
  const ForkGuard no_fork;
  static std::mutex mutex;
  static auto& backends = *new std::map<int, CudaBackend>;  // Never destroyed: plans may outlive static destructors.
  const std::lock_guard lock(mutex);
  return backends.try_emplace(sm, sm).first->second;
}

}  // namespace

const Backend& backend(int sm) { return find_backend(sm); }

void stop_assembling(int sm) { find_backend(sm).stop_assembling(); }

}  // namespace thor::cuda
