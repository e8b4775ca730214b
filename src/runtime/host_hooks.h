#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace thor {

/// What the embedding language does for the library. Hooks may take that language's lock, so Thor calls them only on
/// a thread that called into it, and with no lock of its own held.
struct HostHooks {
  /// The path of the shared library `llvmlite` or `nvrtc`. Throws an error that says how to install a missing one.
  std::function<std::string(std::string_view name)> locate_library;
  std::function<void(std::string_view message)> warn;
};

/// Set once, before anything compiles.
HostHooks& host_hooks();

}  // namespace thor
