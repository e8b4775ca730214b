#pragma once

#include <cstddef>

// For a process in which another scheduler, such as Dask's, shares out the cores and the memory.

namespace thor {

/// Whether the kernels that this thread launches leave the thread pool idle.
bool works_alone();
void set_thread_works_alone(bool alone);
/// For good, and whatever a thread has set.
void make_every_thread_work_alone();

/// Lowers the most that the pool of host memory keeps idle.
void limit_host_pool(size_t idle_bytes);

}  // namespace thor
