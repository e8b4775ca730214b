#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace thor {

/// Compiled code that outlives the process, one file for each key. Any number of threads and processes may share a
/// directory. An entry holds its whole key, so a collision of file names is only a miss.
class DiskCache {
 public:
  /// `THOR_CACHE_DIR`, or else `thor` in the user's XDG cache directory. Empty if the user has no home.
  static std::string default_directory();

  explicit DiskCache(std::string directory = default_directory());

  /// Whether nothing has been stored yet.
  bool is_empty() const;

  /// Nothing if the entry is absent or damaged, or if another user could have written it.
  std::optional<std::string> read(std::string_view key) const;

  /// Publishes the entry whole or not at all. Returns what went wrong, if anything did.
  std::optional<std::string> write(std::string_view key, std::string_view value) const;

 private:
  std::string path_of(std::string_view key) const;

  std::string directory_;
};

}  // namespace thor
