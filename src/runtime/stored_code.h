#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/backend.h"

// The kernel cache's side of a program in a file: code goes out through `machine_code`, and in through `StoredCode`.

namespace thor {

/// What `backend` compiles each source to.
std::vector<std::string> machine_code(const Backend& backend, std::span<const std::string> sources);

/// While one exists, the kernels that this thread loads are looked for in it first. What it holds serves nobody else:
/// it is never taken for the compiler's output, in memory or on disk.
class StoredCode {
 public:
  /// Gives what `machine_code` once gave for this source, if it has that.
  using Finder = std::function<std::optional<std::string>(const Backend&, const std::string& source)>;

  explicit StoredCode(Finder finder);
  ~StoredCode();
  StoredCode(const StoredCode&) = delete;
  StoredCode& operator=(const StoredCode&) = delete;

  std::optional<std::string> find(const Backend& backend, const std::string& source) const {
    return finder_(backend, source);
  }

 private:
  Finder finder_;
  const StoredCode* outer_;
};

}  // namespace thor
