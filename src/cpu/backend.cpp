#include "cpu/backend.h"

#include <array>
#include <utility>

#include "cpu/contraction/attention.h"
#include "cpu/contraction/product.h"
#include "cpu/llvm_compiler.h"
#include "cpu/llvm_emitter.h"
#include "cpu/schedule/scatter.h"
#include "cpu/schedule/schedule.h"
#include "cpu/sort/sort.h"
#include "fusion/cost_model.h"

namespace thor::cpu {
namespace {

constexpr CostModel kCostModel{
    .launch_bytes = 16384,
    .bytes_per_addition = 0.16,
    .hoists_invariants = true,
    .enough_rows = 32,
    .enough_columns = 1024,
    .longest_serial_row = 1 << 17,
    .longest_serial_column = 4096,
    .longest_cached_column = 64,
    .cache_bytes = 1 << 20,
    .long_row_bytes = 2048,
    .chunk_elements = 1 << 15,
    .shortest_column_chunk = 32,
    .contraction_tile = 256,
    .widest_attention_head = 1024,
    .streams_matrix_rows = true,
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Isa isa) : isa_(isa) {}

  std::string name() const override { return to_string(isa_); }
  const CostModel& cost_model() const override { return kCostModel; }
  Schedule schedule(std::span<const kernel::Nest> sections, const CompileOptions& options) const override {
    return cpu::schedule(*this, sections, isa_, options);
  }
  Schedule scatter(const kernel::Nest& nest, const CompileOptions& options) const override {
    return {{stage_of(schedule_scatter(nest, isa_, options))}};
  }
  Schedule sort(const SortAttrs& attrs, const StoredArray& source, const StoredArray& result) const override {
    return schedule_sort(isa_, attrs, source, result);
  }
  Schedule contract(const kernel::Nest& nest, const CompileOptions& options) const override {
    kernel::Features offered = features(isa_);
    offered.fast_math = options.fast_math;
    if (const auto attention = find_attention(nest)) return schedule_attention(*this, nest, *attention, isa_, offered);
    if (const auto product = find_contraction(nest))
      if (auto tiled = schedule_product(*this, nest, *product, isa_, offered)) return *std::move(tiled);
    return Backend::contract(nest, options);
  }
  std::string emit(const kernel::Kernel& kernel) const override { return emit_llvm(kernel, isa_); }
  std::string compile(std::string_view source) const override { return compile_llvm(source, isa_); }
  std::string compiler_identity() const override { return llvm_identity(isa_); }

 private:
  Isa isa_;
};

}  // namespace

const Backend& backend(Isa isa) {
  // Never destroyed: another thread may still be compiling at exit.
  static const auto* const backends =
      new std::array{CpuBackend(Isa::Sse4), CpuBackend(Isa::Avx2), CpuBackend(Isa::Avx512), CpuBackend(Isa::Neon)};
  return (*backends)[static_cast<size_t>(isa)];
}

}  // namespace thor::cpu
