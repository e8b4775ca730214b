#include "runtime/sharing.h"

#include <atomic>

namespace thor {
namespace {

thread_local bool thread_works_alone = false;
std::atomic<bool> every_thread_works_alone{false};

}  // namespace

bool works_alone() { return thread_works_alone || every_thread_works_alone.load(std::memory_order_relaxed); }
void set_thread_works_alone(bool alone) { thread_works_alone = alone; }
void make_every_thread_work_alone() { every_thread_works_alone = true; }

}  // namespace thor
