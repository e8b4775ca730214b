#include "runtime/fork_guard.h"

#include <pthread.h>

#include <mutex>
#include <utility>

namespace thor {
namespace {

// Guards are its readers and `fork` is its writer. It prefers readers, so a guard never waits for a mere wish to fork.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
std::mutex writer;  // Held from before a thread asks to write until it has finished.
thread_local int guards = 0;

void close_gate() {
  if (guards++ > 0) return;  // It would wait for itself.
  writer.lock();
  pthread_rwlock_wrlock(&gate);
}

void open_in_parent() {
  if (--guards > 0) return;
  pthread_rwlock_unlock(&gate);
  writer.unlock();
}

/// The child's thread has a new id, so it cannot unlock the gate and makes a new one.
void open_in_child() {
  if (--guards > 0) return;
  pthread_rwlock_init(&gate, nullptr);
  writer.unlock();
}

[[maybe_unused]] const int kRegistered = pthread_atfork(close_gate, open_in_parent, open_in_child);

}  // namespace

ForkGuard::ForkGuard() noexcept {
  if (guards++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--guards == 0) pthread_rwlock_unlock(&gate);
}

ForkWindow::ForkWindow() noexcept : suspended_(std::exchange(guards, 0)) {
  if (suspended_ > 0) pthread_rwlock_unlock(&gate);
}

ForkWindow::~ForkWindow() {
  const std::scoped_lock after_any_writer(writer);
  if (suspended_ > 0) pthread_rwlock_rdlock(&gate);
  guards = suspended_;
}

void stop_guarded_work() noexcept { close_gate(); }

}  // namespace thor
