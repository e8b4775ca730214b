#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <utility>

#include "runtime/system.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor {
namespace {

constexpr int kFormatVersion = 1;
constexpr off_t kLargestEntry = off_t{1} << 30;
constexpr size_t kDigestLength = 16;

/// A 64-bit hash in hexadecimal.
std::string digest(std::string_view bytes) {
  uint64_t hash = bytes.size();
  for (size_t at = 0; at < bytes.size(); at += sizeof hash) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
    hash = hash_combine(hash, word);
  }
  std::string text;
  for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[(hash >> shift) & 15];
  return text;
}

/// An entry is this, the value's digest and the value.
std::string entry_prefix(std::string_view key) {
  return format("thor cache {} {}\n{}", kFormatVersion, key.size(), key);
}

/// Calls `read` or `write` until all of `bytes` have moved.
template <typename Transfer>
bool transfer_all(Transfer transfer, int file, std::string& bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = transfer(file, bytes.data() + done, bytes.size() - done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

/// Empty unless only this user can have written the file: its contents will be executed.
std::string read_private_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return "";
  struct stat status{};
  const bool trusted = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
                       (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 && status.st_size <= kLargestEntry;
  std::string contents(trusted ? status.st_size : 0, '\0');
  if (!transfer_all(::read, file, contents)) contents.clear();
  close(file);
  return contents;
}

/// This and `publish` return an `errno`, or zero.
int make_parents(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    const std::string parent = path.substr(0, slash);
    if (access(parent.c_str(), F_OK) != 0 && mkdir(parent.c_str(), S_IRWXU) != 0 && errno != EEXIST) return errno;
  }
  return 0;
}

/// There is no `fsync`: what a crash leaves behind fails its digest.
int publish(const std::string& path, std::string contents) {
  if (const int error = make_parents(path)) return error;
  std::string draft = path + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return errno;
  int error = transfer_all(::write, file, contents) ? 0 : errno;
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && std::rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

}  // namespace

std::string DiskCache::default_directory() {
  if (std::string chosen = environment("THOR_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = environment("XDG_CACHE_HOME"); caches.starts_with('/')) return caches + "/thor";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/thor";
}

DiskCache::DiskCache(std::string directory) : directory_(std::move(directory)) {}

std::string DiskCache::path_of(std::string_view key) const { return format("{}/kernels/{}", directory_, digest(key)); }

bool DiskCache::is_empty() const { return directory_.empty() || access((directory_ + "/kernels").c_str(), F_OK) != 0; }

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (directory_.empty()) return std::nullopt;
  const std::string entry = read_private_file(path_of(key));
  const std::string prefix = entry_prefix(key);
  if (entry.size() < prefix.size() + kDigestLength || !entry.starts_with(prefix)) return std::nullopt;
  std::string value = entry.substr(prefix.size() + kDigestLength);
  if (entry.compare(prefix.size(), kDigestLength, digest(value)) != 0) return std::nullopt;
  return value;
}

std::optional<std::string> DiskCache::write(std::string_view key, std::string_view value) const {
  if (directory_.empty()) return "HOME is not set";
  const int error = publish(path_of(key), entry_prefix(key).append(digest(value)).append(value));
  if (error == 0) return std::nullopt;
  return format("cannot write to {}: {}", directory_, std::generic_category().message(error));
}

}  // namespace thor
