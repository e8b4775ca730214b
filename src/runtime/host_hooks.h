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
  /// The path of `cudnn` or `cublasLt`, or nothing.
  std::function<std::string(std::string_view name)> locate_optional_library;
  /// The path of the GPU backend library for `sm`, or nothing.
  std::function<std::string(int sm)> locate_backend;
  /// Tells the user that it cannot be used, and how to mend it. `problem` is like "is version 0.2".
  std::function<void(int sm, std::string_view problem)> refuse_backend;
  /// Called now and then during long work, which it may end by throwing.
  std::function<void()> check_signals;
};

/// Set once, before anything compiles.
HostHooks& host_hooks();

}  // namespace thor
