#pragma once

#include <optional>
#include <string>

struct ThorBackend;

namespace thor::cuda {

/// Which of this build's backends serves compute capability `sm`: a cubin runs on its own major version, with an equal
/// or higher minor. Loads nothing.
std::optional<int> backend_serving(int sm);

/// What came of opening one backend library.
struct LoadedBackend {
  const ThorBackend* contents = nullptr;  ///< Null if it cannot be used.
  std::string problem;                    ///< Why not.
};

/// Finds, opens and checks the library at first use. The host hears of a problem once, and may throw.
const LoadedBackend& load_backend(int sm);

/// Null unless `load_backend(sm)` has run.
const LoadedBackend* backend_if_loaded(int sm);

}  // namespace thor::cuda
