#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "runtime/backend.h"
#include "runtime/device.h"

namespace thor {

/// What the process knows about one kernel.
struct Code {
  explicit Code(std::string_view source) : source(source) {}

  const std::string source;
  std::mutex mutex;  ///< Held while it is compiled, and to use `loaded`.
  std::atomic<bool> ready{false};
  std::string binary;  ///< Constant once `ready`.
  std::unordered_map<const Device*, std::shared_ptr<const Function>> loaded;
  std::atomic<bool> pinned{false};  ///< Whether it must never be forgotten.
};

/// Past this many bytes of source, the table forgets the least recently used code that nobody else holds. A function
/// that was loaded from it lives as long as its programs do.
inline constexpr size_t kCodeTableBytes = size_t{32} << 20;

/// The process's one `Code` for this source, which may be new and not ready.
std::shared_ptr<Code> find_code(const Backend& backend, std::string_view source);

/// Stored code is known by its bytes, so that it can never stand for a source in another program. It is ready.
std::shared_ptr<Code> find_stored_code(std::string_view binary);

}  // namespace thor
