#pragma once

#include <cstddef>
#include <functional>

namespace thor {

/// Runs `work` on this thread, with at least `bytes` of stack. Users' threads may have very little, so if need be it
/// moves to a stack of its own.
void run_with_stack(size_t bytes, const std::function<void()>& work);

}  // namespace thor
