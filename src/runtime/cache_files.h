#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

namespace thor {

/// The names of the files in the disk cache's directory, and the room that they take. It takes no lock, so a stopped
/// process holds up no other, and it deletes only regular files with names of its own making.
///
///   kernels/0123456789abcdef   an entry, whose modification time is that of its last use
///   thor-draft-a1B2c3          an entry that is being written
///   thor-tally                 as many bytes long as the entries take blocks, or longer
class CacheFiles {
 public:
  static constexpr size_t kNameLength = 16;  ///< Of an entry, in hexadecimal digits.

  struct Usage {
    int64_t entries = 0;
    int64_t bytes = 0;  ///< In whole blocks.
  };

  explicit CacheFiles(std::filesystem::path directory) : directory_(std::move(directory)) {}

  const std::filesystem::path& directory() const { return directory_; }
  std::filesystem::path entries() const { return directory_ / "kernels"; }
  std::string draft_pattern() const;  ///< For `mkostemp`.

  /// Counts an entry that is about to be written, and keeps the total within `limit`. False if it could never fit.
  /// It lists the entries only when the tally is new or has passed the limit.
  bool make_room(int64_t bytes, int64_t limit) const;

  Usage usage() const;
  /// Deletes all that it can.
  void clear() const;

 private:
  std::filesystem::path tally() const { return directory_ / "thor-tally"; }
  int64_t evict_down_to(int64_t bytes) const;

  std::filesystem::path directory_;
};

}  // namespace thor
