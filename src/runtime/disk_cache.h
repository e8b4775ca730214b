#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/cache_files.h"

namespace thor {

/// Compiled code that outlives the process, one file for each key. Any number of threads and processes may share a
/// directory. An entry holds its whole key, so a collision of file names is only a miss.
class DiskCache {
 public:
  /// `THOR_CACHE_DIR`, or else `thor` in the user's XDG cache directory. Empty if the user has no home.
  static std::string default_directory();
  /// `THOR_CACHE_SIZE` in bytes, or else 1 GiB. Throws `ValueError`.
  static int64_t default_limit();

  explicit DiskCache(const std::string& directory = default_directory(), int64_t limit = default_limit());

  const CacheFiles& files() const { return files_; }
  int64_t limit() const { return limit_; }

  /// Why nothing is read from the directory or stored in it, if that is so.
  std::optional<std::string> refusal() const;

  /// Whether every `read` is sure to miss.
  bool is_empty() const;

  /// Nothing if the entry is absent or damaged, or if another user could have written it.
  std::optional<std::string> read(std::string_view key) const;

  /// Publishes the entry whole or not at all, and evicts the least recently used ones to stay within the limit. Returns
  /// what went wrong, if anything did.
  std::optional<std::string> write(std::string_view key, std::string_view value) const;

 private:
  CacheFiles files_;
  int64_t limit_;
};

}  // namespace thor
