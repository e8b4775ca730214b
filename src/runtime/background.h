#pragma once

#include <cstddef>
#include <functional>

namespace thor {

/// Runs `job` for each number below `count`, in that order, on up to `thread_count()` new threads. The caller only
/// waits, so it can be interrupted during a job that cannot: it calls `while_waiting` now and then with the number of
/// jobs that have finished. If that throws, the jobs that have begun go on without the caller, so `job` must own what
/// it uses. The first error of a job is thrown here, and either kind cancels the jobs that have not begun.
void run_in_background(size_t count, std::function<void(size_t)> job,
                       const std::function<void(size_t finished)>& while_waiting);

}  // namespace thor
