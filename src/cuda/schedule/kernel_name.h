#pragma once

#include <span>
#include <string>
#include <string_view>

#include "nest/nest.h"

namespace thor::cuda {

/// What profilers show for the kernel that runs `nests`, such as `thor_reduce_max_exp_sum_divide` for a softmax. It is
/// part of the source, so it depends on no shape, constant or text of the user's.
/// A reduction or a scan in a map changes its `kind`.
std::string kernel_name(std::span<const kernel::Nest> nests, std::string_view kind = "map");

}  // namespace thor::cuda
