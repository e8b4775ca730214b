#include "cuda/contraction/contract.h"

#include <algorithm>
#include <utility>

#include "cuda/binary.h"
#include "cuda/contraction/attention.h"
#include "cuda/contraction/gemm.h"

namespace thor::cuda {

using namespace kernel;

std::optional<Schedule> schedule_with_templates(const Nest& nest, int sm, const CompileOptions& options) {
  if (nest.rows.empty()) return std::nullopt;
  std::optional<Schedule> schedule;
  if (const std::optional<Contraction> contraction = find_contraction(nest)) {
    schedule = schedule_gemm(nest, *contraction, sm, options);
  } else if (std::optional<Attention> attention = find_attention(nest)) {
    schedule = schedule_attention(nest, *std::move(attention), sm, options);
  }
  // The templates take their arguments by value.
  const auto has_too_many = [](const Stage& stage) { return takes_parameter_table(stage.arguments.size()); };
  return schedule && std::ranges::any_of(schedule->stages, has_too_many) ? std::nullopt : schedule;
}

}  // namespace thor::cuda
