#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

#include "runtime/private_directory.h"
#include "runtime/system.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/format.h"

namespace thor {
namespace {

constexpr int kFormatVersion = 1;
constexpr off_t kLargestEntry = off_t{1} << 30;
constexpr size_t kDigestLength = CacheFiles::kNameLength;
constexpr int64_t kDefaultLimit = int64_t{1} << 30;
constexpr double kLargestLimit = 0x1p50;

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
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
  if (file < 0) return "";
  struct stat status{};
  const bool trusted = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
                       (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 && status.st_size <= kLargestEntry;
  std::string contents(trusted ? status.st_size : 0, '\0');
  if (!transfer_all(::read, file, contents)) contents.clear();
  if (trusted) futimens(file, nullptr);  // Eviction goes by this time.
  close(file);
  return contents;
}

/// Returns an `errno`, or zero. There is no `fsync`: what a crash leaves behind fails its digest.
int publish(std::string draft, const std::string& path, std::string contents) {
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return errno;
  int error = transfer_all(::write, file, contents) ? 0 : errno;
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && std::rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

/// A number of bytes with an optional binary unit, as in `500M`, `1.5GB` or `2 GiB`.
std::optional<double> parse_size(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || !(number >= 0)) return std::nullopt;
  std::string unit;
  for (const unsigned char letter : text.substr(end - text.begin()))
    if (letter != ' ') unit += static_cast<char>(std::toupper(letter));
  if (unit.empty() || unit == "B") return number;
  const size_t power = std::string_view("KMGT").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string::npos || !(rest.empty() || rest == "B" || rest == "IB")) return std::nullopt;
  return std::ldexp(number, 10 * (static_cast<int>(power) + 1));
}

std::filesystem::path anchored(const std::string& directory) {
  std::error_code unknown;  // The result is then empty.
  return std::filesystem::absolute(directory, unknown);
}

}  // namespace

std::string DiskCache::default_directory() {
  if (std::string chosen = environment("THOR_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = environment("XDG_CACHE_HOME"); caches.starts_with('/')) return caches + "/thor";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/thor";
}

int64_t DiskCache::default_limit() {
  const std::string setting = environment("THOR_CACHE_SIZE");
  if (setting.empty()) return kDefaultLimit;
  if (const std::optional<double> bytes = parse_size(setting))
    return static_cast<int64_t>(std::min(*bytes, kLargestLimit));
  throw ValueError("THOR_CACHE_SIZE", "'{}' is not a size, such as 500M or 2G. Unset it for 1G.", setting);
}

DiskCache::DiskCache(const std::string& directory, int64_t limit) : files_(anchored(directory)), limit_(limit) {}

std::optional<std::string> DiskCache::refusal() const {
  if (files_.directory().empty()) return "HOME is not set";
  std::optional<std::string> exposure = exposure_of(files_.directory());
  if (!exposure) exposure = exposure_of(files_.entries());
  return exposure ? std::optional(*exposure + ", so the code there cannot be trusted") : std::nullopt;
}

bool DiskCache::is_empty() const { return access(files_.entries().c_str(), F_OK) != 0 || refusal(); }

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (is_empty()) return std::nullopt;
  const std::string entry = read_private_file(files_.entries() / digest(key));
  const std::string prefix = entry_prefix(key);
  if (entry.size() < prefix.size() + kDigestLength || !entry.starts_with(prefix)) return std::nullopt;
  std::string value = entry.substr(prefix.size() + kDigestLength);
  if (entry.compare(prefix.size(), kDigestLength, digest(value)) != 0) return std::nullopt;
  return value;
}

std::optional<std::string> DiskCache::write(std::string_view key, std::string_view value) const {
  if (limit_ == 0) return std::nullopt;
  if (auto refused = refusal()) return refused;
  std::string entry = entry_prefix(key).append(digest(value)).append(value);
  int error = make_private_directory(files_.entries());
  if (auto refused = refusal()) return refused;  // Someone else may just have made it.
  if (error == 0 && files_.make_room(std::ssize(entry), limit_)) {
    error = publish(files_.draft_pattern(), files_.entries() / digest(key), std::move(entry));
    if (error == ENOENT) return std::nullopt;  // The cache was cleared meanwhile.
  }
  if (error == 0) return std::nullopt;
  return format("cannot write to {}: {}", files_.directory().string(), std::generic_category().message(error));
}

}  // namespace thor
