#include "runtime/fork_guard.h"

#include <pthread.h>

namespace thor {
namespace {

// Guards are its readers and `fork` is its writer. Readers may nest because this kind of lock prefers them.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

// The child's thread has a new id, so it cannot unlock the gate and makes a new one.
[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); },
                   [] { pthread_rwlock_init(&gate, nullptr); });

}  // namespace

ForkGuard::ForkGuard() noexcept { pthread_rwlock_rdlock(&gate); }
ForkGuard::~ForkGuard() { pthread_rwlock_unlock(&gate); }

void stop_guarded_work() noexcept { pthread_rwlock_wrlock(&gate); }

}  // namespace thor
