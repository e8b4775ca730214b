#include "runtime/stats.h"

namespace thor {

Stats& stats() {
  static Stats counters;
  return counters;
}

}  // namespace thor
