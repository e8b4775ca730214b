#pragma once

#include <vector>

#include "../../../kernels/common/tuning.h"
#include "cuda/backends/templates.h"
#include "runtime/launch.h"

struct ThorBackend;

namespace thor::cuda {

/// The tuning table and the templates for one compute capability: its backend's, or else the generic ones.
class Architecture {
 public:
  explicit Architecture(const ThorBackend* backend) : backend_(backend) {}

  const Tuning& tuning() const;  ///< It lives for ever.

  /// Prebuilt if the backend holds `instance`, and otherwise source for NVRTC.
  Stage stage(const Instance& instance, std::vector<Argument> arguments, const Launch& launch) const;

 private:
  const ThorBackend* backend_;  ///< Null if there is none.
};

/// Loads the backend at first use, which calls host hooks. It needs no driver.
Architecture architecture(int sm);

}  // namespace thor::cuda
