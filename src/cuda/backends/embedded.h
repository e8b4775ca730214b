#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "../../../kernels/abi.h"

namespace thor::cuda {

/// What the build put in this library. kernels/generator writes the definition.
struct Embedded {
  std::string_view common_digest;
  std::span<const ThorHeader> headers;  ///< Of kernels/common and kernels/generic.
  std::vector<int> architectures;       ///< `THOR_SM_ARCHS`, in ascending order.
};

const Embedded& embedded();

}  // namespace thor::cuda
