#include "runtime/host_hooks.h"

namespace thor {

HostHooks& host_hooks() {
  static HostHooks hooks;
  return hooks;
}

}  // namespace thor
