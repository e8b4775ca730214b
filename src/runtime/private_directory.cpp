#include "runtime/private_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support/format.h"

namespace thor {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // As in Linux, which refuses a path with more.

std::string open_to_others(const fs::path& path) { return format("other users can write to {}", path.string()); }
std::string not_ours(const fs::path& path) { return format("{} belongs to another user", path.string()); }

/// In a container, the administrator's files may not be those of user 0.
bool is_administrator(uid_t user) {
  struct stat root{};
  return user == 0 || (stat("/", &root) == 0 && user == root.st_uid);
}

/// A sticky directory lets nobody replace what is ours. Where each user has a group of their own, the usual mask makes
/// every directory writable by it.
bool lets_others_replace(const struct stat& status) {
  if (!S_ISDIR(status.st_mode) || (status.st_mode & S_ISVTX) != 0) return false;
  return (status.st_mode & S_IWOTH) != 0 || ((status.st_mode & S_IWGRP) != 0 && status.st_gid != getegid());
}

std::optional<std::string> exposure_on_the_way(const fs::path& path, int& links) {
  fs::path walked;
  for (const fs::path& name : path) {
    walked /= name;
    struct stat status{};
    if (lstat(walked.c_str(), &status) != 0) break;
    if (status.st_uid != geteuid() && !is_administrator(status.st_uid)) return not_ours(walked);
    if (lets_others_replace(status)) return open_to_others(walked);
    if (S_ISLNK(status.st_mode) && ++links <= kMostLinks) {
      std::error_code ignored;
      if (auto exposure = exposure_on_the_way(walked.parent_path() / fs::read_symlink(walked, ignored), links))
        return exposure;
    }
  }
  return std::nullopt;
}

}  // namespace

int make_private_directory(const fs::path& directory) {
  fs::path walked;
  for (const fs::path& name : directory) {
    walked /= name;
    if (access(walked.c_str(), F_OK) != 0 && mkdir(walked.c_str(), S_IRWXU) != 0 && errno != EEXIST) return errno;
  }
  return 0;
}

std::optional<std::string> exposure_of(const fs::path& directory) {
  if (struct stat status{}; stat(directory.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return open_to_others(directory);
    if (status.st_uid != geteuid()) return not_ours(directory);
  }
  int links = 0;
  return exposure_on_the_way(directory, links);
}

}  // namespace thor
