#pragma once

#include "ir/graph.h"
#include "runtime/backend.h"
#include "runtime/plan.h"

namespace thor {

/// Takes a graph through every stage up to source code. `THOR_DEBUG` prints each stage.
Plan make_plan(const Graph& traced, const Backend& backend, const CompileOptions& options = {});

}  // namespace thor
