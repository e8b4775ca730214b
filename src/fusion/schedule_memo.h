#pragma once

#include <functional>
#include <map>
#include <vector>

#include "nest/nest.h"
#include "runtime/launch.h"

namespace thor {

/// The steps of an unrolled loop, and the layers of a model, differ only in their buffers. Each is scheduled once.
class ScheduleMemo {
 public:
  /// What `make` gives for `sections`, in a kernel that is built around `anchor`.
  Schedule find_or_make(Op anchor, const std::vector<kernel::Nest>& sections, const std::function<Schedule()>& make);

 private:
  struct Known {
    Schedule schedule;
    std::vector<BufferId> buffers;  ///< In order of first use.
  };
  std::map<std::vector<int64_t>, Known> known_;
};

}  // namespace thor
