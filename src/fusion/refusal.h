#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/format.h"

namespace thor {

/// Why something may not fuse, in words for the plan; empty if it may.
using Refusal = std::optional<std::string>;

template <typename... Args>
Refusal refuse(std::string_view pattern, const Args&... args) {
  return format(pattern, args...);
}

}  // namespace thor
