#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/device.h"
#include "runtime/plan.h"

namespace thor {

/// Finds the code of each kernel in memory or on disk, and compiles the rest in parallel, with those of its bodies. A
/// source is compiled once, however many threads ask for it. A signal handler of the host may end the wait by throwing.
void compile_kernels(const Backend& backend, std::span<const PlannedKernel> kernels);

/// Whether all of that is already done.
bool are_compiled(const Backend& backend, std::span<const PlannedKernel> kernels);

/// Compiles, and also loads the code, once for each device. Gives one function for each stage of each kernel.
std::vector<std::shared_ptr<const Function>> load_kernels(const Backend& backend,
                                                          std::span<const PlannedKernel> kernels, Device& device);

}  // namespace thor
