#pragma once

#include <span>

#include "ir/graph.h"
#include "runtime/plan.h"

namespace thor::cpu {

/// Runs the plan of `graph` as `Executable` would, but so that a stray access is a segmentation fault. Sanitizers
/// cannot see into generated code, so this is how tests check it.
///
/// Each input, result, temporary and workspace, and each launch's parameters and scratch memory, has pages of its own.
/// The plan runs twice: with each of them just after an inaccessible page, and with each just before one.
/// Inputs that are only read cannot be written, and everything else starts as NaNs. A write to the rest of a buffer's
/// pages throws `InternalError`. The temporaries of a call's bodies lie together in its workspace.
void run_between_guard_pages(const Graph& graph, const Plan& plan, std::span<void* const> inputs,
                             std::span<void* const> outputs);

}  // namespace thor::cpu
