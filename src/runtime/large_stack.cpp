#include "runtime/large_stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <utility>

#include "support/error.h"

namespace thor {
namespace {

constexpr size_t kStackBytes = size_t{16} << 20;  // Pages cost nothing until they are touched.
constexpr size_t kGuardBytes = size_t{64} << 10;

struct Task {
  const std::function<void()>& work;
  std::exception_ptr error;
};

thread_local Task* starting = nullptr;

/// The lowest address of the stack that this thread is on, or zero if that cannot be found.
uintptr_t& stack_end() {
  thread_local uintptr_t end = [] {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return uintptr_t{0};
    void* low = nullptr;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    return reinterpret_cast<uintptr_t>(low);
  }();
  return end;
}

/// No exception can unwind past the start of a stack.
void run_task() {
  Task& task = *starting;
  try {
    task.work();
  } catch (...) {
    task.error = std::current_exception();
  }
}

}  // namespace

void run_with_stack(size_t bytes, const std::function<void()>& work) {
  if (reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - stack_end() >= bytes) return work();

  void* const memory =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  const auto unmap = [](void* start) { munmap(start, kStackBytes); };
  const std::unique_ptr<void, decltype(unmap)> stack(memory, unmap);
  mprotect(memory, kGuardBytes, PROT_NONE);

  ucontext_t caller{};
  ucontext_t callee{};
  ensure(getcontext(&callee) == 0, "cannot read this thread's context");
  callee.uc_stack = {.ss_sp = memory, .ss_size = kStackBytes};
  callee.uc_link = &caller;
  makecontext(&callee, run_task, 0);

  Task task{work};
  starting = &task;
  const uintptr_t outer_end = std::exchange(stack_end(), reinterpret_cast<uintptr_t>(memory) + kGuardBytes);
  const int failure = swapcontext(&caller, &callee);
  stack_end() = outer_end;
  starting = nullptr;
  ensure(failure == 0, "cannot move to a larger stack");
  if (task.error) std::rethrow_exception(task.error);
}

}  // namespace thor
