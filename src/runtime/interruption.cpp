#include "runtime/interruption.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"

namespace thor {

void allow_interruption() {
  const ForkWindow window;
  // Only the main thread handles signals, so the others need not wait for the host's lock.
  if (syscall(SYS_gettid) == getpid() && host_hooks().check_signals) host_hooks().check_signals();
}

}  // namespace thor
