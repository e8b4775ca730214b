#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "support/format.h"

namespace thor {

/// Passes on the result of a step of the compiler, and prints it if `THOR_DEBUG` is set.
template <typename Result>
Result shown(std::string_view step, Result result) {
  const char* setting = std::getenv("THOR_DEBUG");  // NOLINT(concurrency-mt-unsafe)
  if (setting != nullptr && *setting != '\0' && std::string_view(setting) != "0")
    std::fputs(format("== thor: {} ==\n{}\n", step, result).c_str(), stderr);
  return result;
}

}  // namespace thor
