#include "cuda/backend.h"

#include <map>
#include <mutex>

#include "cuda/emitter.h"
#include "cuda/nvrtc.h"
#include "cuda/schedule/schedule.h"
#include "fusion/cost_model.h"
#include "runtime/fork_guard.h"
#include "support/format.h"

namespace thor::cuda {
namespace {

// Estimates from the published figures of recent GPUs, not measurements: a launch takes a few microseconds at a
// terabyte or more a second, and a multiprocessor does about ten additions for each byte that it can fetch.
constexpr CostModel kCostModel = {
    .launch_bytes = 4e6,
    .bytes_per_addition = 0.1,
    .enough_rows = 128,
    .enough_columns = 8 * 1024,
    .longest_serial_row = 32 * 1024,
    .longest_serial_column = 2048,
    .longest_cached_column = 2048,
    .cache_bytes = 32 << 20,
    .chunk_elements = 8 * 1024,
    .shortest_column_chunk = 128,
    .contraction_tile = 128,
    .widest_attention_head = 256,
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int sm) : sm_(sm) {}

  std::string name() const override { return format("sm_{}", sm_); }
  const CostModel& cost_model() const override { return kCostModel; }

  Schedule schedule(std::span<const kernel::Nest> sections, const CompileOptions& options) const override {
    return {{stage_of(schedule_for_gpu(sections, options))}};
  }

  std::string emit(const kernel::Kernel& kernel) const override { return emit_cuda(kernel); }
  std::string compile(std::string_view source) const override {
    return serialize(compile_with_nvrtc(source, sm_).binary);
  }
  std::string compiler_identity() const override { return format("{} {}", name(), nvrtc_identity()); }

 private:
  int sm_;
};

}  // namespace

const Backend& backend(int sm) {
  const ForkGuard no_fork;
  static std::mutex mutex;
  static auto& backends = *new std::map<int, CudaBackend>;  // Never destroyed: plans may outlive static destructors.
  const std::lock_guard lock(mutex);
  return backends.try_emplace(sm, sm).first->second;
}

}  // namespace thor::cuda
