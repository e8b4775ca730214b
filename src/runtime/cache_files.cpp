#include "runtime/cache_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <string_view>
#include <system_error>
#include <vector>

#include "support/arithmetic.h"

namespace thor {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBlock = 4096;
constexpr std::string_view kDraftPrefix = "thor-draft-";
constexpr std::string_view kRandomPart = "XXXXXX";
constexpr time_t kDraftLifetime = 60;  // In seconds. An older one's process was killed.

struct File {
  std::string path;
  int64_t bytes;
  std::pair<time_t, long> modified;
};

bool is_entry(std::string_view name) {
  return name.size() == CacheFiles::kNameLength && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool is_draft(std::string_view name) {
  return name.size() == kDraftPrefix.size() + kRandomPart.size() && name.starts_with(kDraftPrefix);
}

std::vector<File> list(const fs::path& directory, bool (*is_wanted)(std::string_view name)) {
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator file(directory, error), end; file != end; file.increment(error)) {
    const fs::path& path = file->path();
    struct stat status{};
    if (is_wanted(path.filename().native()) && lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode))
      files.push_back({path, round_up(status.st_size, kBlock), {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
  }
  return files;
}

int64_t total_bytes(const std::vector<File>& files) {
  int64_t total = 0;
  for (const File& file : files) total += file.bytes;
  return total;
}

/// A count of bytes that processes can add to at once, since appending is atomic.
class Tally {
 public:
  explicit Tally(const fs::path& path)
      : file_(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
                   S_IRUSR | S_IWUSR)) {}
  ~Tally() {
    if (file_ >= 0) close(file_);
  }
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;

  /// Zero if it is new or cannot be read.
  int64_t get() const { return std::max<int64_t>(0, lseek(file_, 0, SEEK_END)) * kBlock; }
  bool set(int64_t bytes) const { return ftruncate(file_, bytes / kBlock) == 0; }
  bool add(int64_t bytes) const {
    const std::string marks(bytes / kBlock, '\0');
    return write(file_, marks.data(), marks.size()) == std::ssize(marks);
  }

 private:
  int file_;
};

}  // namespace

std::string CacheFiles::draft_pattern() const { return (directory_ / kDraftPrefix).concat(kRandomPart); }

bool CacheFiles::make_room(int64_t bytes, int64_t limit) const {
  for (const File& draft : list(directory_, is_draft))
    if (draft.modified.first < std::time(nullptr) - kDraftLifetime) unlink(draft.path.c_str());

  bytes = round_up(bytes, kBlock);
  if (bytes > limit) return false;
  const Tally count(tally());
  const int64_t before = count.get();
  if (count.add(bytes) && before > 0 && count.get() <= limit) return true;

  // An eighth is left free, so that the next listing is many entries away.
  const int64_t remaining = evict_down_to(limit - std::max(bytes, limit / 8));
  const int64_t added_meanwhile = std::max(bytes, count.get() - before);
  count.set(remaining + added_meanwhile);
  return true;
}

int64_t CacheFiles::evict_down_to(int64_t bytes) const {
  std::vector<File> files = list(entries(), is_entry);
  std::ranges::sort(files, {}, &File::modified);
  int64_t total = total_bytes(files);
  for (auto file = files.begin(); total > bytes; ++file) {
    unlink(file->path.c_str());
    total -= file->bytes;
  }
  return total;
}

CacheFiles::Usage CacheFiles::usage() const {
  const std::vector<File> files = list(entries(), is_entry);
  return {.entries = std::ssize(files), .bytes = total_bytes(files)};
}

void CacheFiles::clear() const {
  for (const File& entry : list(entries(), is_entry)) unlink(entry.path.c_str());
  for (const File& draft : list(directory_, is_draft)) unlink(draft.path.c_str());
  unlink(tally().c_str());
  rmdir(entries().c_str());
}

}  // namespace thor
