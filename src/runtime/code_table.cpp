#include "runtime/code_table.h"

#include <algorithm>
#include <list>

#include "runtime/fork_guard.h"

namespace thor {
namespace {

constexpr size_t kLeastBytes = 8192;  // However short its source, loaded code takes pages and a mapping.

size_t weight(const Code& code) { return std::max(code.source.size(), kLeastBytes); }

class CodeTable {
 public:
  /// With no backend, `source` is machine code.
  std::shared_ptr<Code> find(const Backend* backend, std::string_view source) {
    const std::scoped_lock lock(mutex_);
    auto& places = places_[backend];
    if (const auto found = places.find(source); found != places.end()) {
      rows_.splice(rows_.end(), rows_, found->second);
      return rows_.back().code;
    }
    const auto code = std::make_shared<Code>(source);
    if (backend == nullptr) {
      code->binary = source;
      code->ready = true;
    }
    places.emplace(code->source, rows_.insert(rows_.end(), {backend, code}));
    bytes_ += weight(*code);
    if (bytes_ > trim_at_) trim();
    return code;
  }

 private:
  struct Row {
    const Backend* backend;
    std::shared_ptr<Code> code;
  };

  /// It frees more than it must, so that a table which cannot shrink is not searched for each new row.
  void trim() {
    constexpr size_t kSlack = kCodeTableBytes / 8;
    for (auto row = rows_.begin(); row != rows_.end() && bytes_ > kCodeTableBytes - kSlack;) {
      if (row->code.use_count() > 1 || row->code->pinned) {
        ++row;
        continue;
      }
      bytes_ -= weight(*row->code);
      places_[row->backend].erase(row->code->source);
      row = rows_.erase(row);
    }
    trim_at_ = bytes_ + kSlack;
  }

  std::mutex mutex_;
  std::list<Row> rows_;  ///< The least recently used is first.
  std::unordered_map<const Backend*, std::unordered_map<std::string_view, std::list<Row>::iterator>> places_;
  size_t bytes_ = 0;
  size_t trim_at_ = kCodeTableBytes;
};

std::shared_ptr<Code> find(const Backend* backend, std::string_view source) {
  const ForkGuard no_fork;
  static CodeTable& table = *new CodeTable;  // Never destroyed: other threads may use it while the process exits.
  return table.find(backend, source);
}

}  // namespace

std::shared_ptr<Code> find_code(const Backend& backend, std::string_view source) { return find(&backend, source); }

std::shared_ptr<Code> find_stored_code(std::string_view binary) { return find(nullptr, binary); }

}  // namespace thor
