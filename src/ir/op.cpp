#include "ir/op.h"

#include <algorithm>

namespace thor {
namespace {

static_assert(std::ranges::all_of(kOps, [](const OpInfo& entry) { return &info(entry.op) == &entry; }),
              "kOps must follow the order of Op");

struct ReductionInfo {
  std::string_view name;
  Op combiner;
};

constexpr auto kReductions = std::to_array<ReductionInfo>({
    {"sum", Op::Add},
    {"prod", Op::Multiply},
    {"max", Op::Maximum},
    {"min", Op::Minimum},
    {"argmax", Op::Maximum},
    {"argmin", Op::Minimum},
});

}  // namespace

Op combiner(Reduction kind) { return kReductions[static_cast<size_t>(kind)].combiner; }

Scalar identity(Reduction kind, DType dtype) {
  if (combiner(kind) == Op::Maximum) return Scalar::lowest(dtype);
  if (combiner(kind) == Op::Minimum) return Scalar::highest(dtype);
  return Scalar::from_int(dtype, kind == Reduction::Prod ? 1 : 0);
}

std::string to_string(Reduction kind) { return std::string(kReductions[static_cast<size_t>(kind)].name); }

}  // namespace thor
