#include "cuda/contraction/part.h"

#include <utility>

#include "cuda/backends/architecture.h"
#include "cuda/expressions.h"
#include "support/format.h"

namespace thor::cuda {

std::vector<Argument> literal_arguments(const std::vector<int64_t>& values) {
  std::vector<Argument> arguments;
  for (const int64_t value : values) arguments.push_back(literal_argument(value));
  return arguments;
}

Stage instantiate(int sm, const std::string& header, const std::string& name, const std::vector<Part>& parts,
                  std::vector<Argument> first, const Launch& launch) {
  std::vector<std::string> types;
  std::string definitions;
  for (const Part& part : parts) {
    types.push_back(part.type);
    definitions += part.definition;
    first.insert(first.end(), part.arguments.begin(), part.arguments.end());
  }
  // Generated code has its own names for the dtypes.
  const std::string prelude =
      definitions.empty() ? "" : format("namespace fused {\n{}{}}\n", prelude_for(definitions), definitions);
  return architecture(sm).stage({.header = header, .kernel = format("{}<{}>", name, join(types)), .prelude = prelude},
                                std::move(first), launch);
}

}  // namespace thor::cuda
