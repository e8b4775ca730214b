#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "call.h"
#include "specialization.h"

namespace thor::python {

/// The most recently used traces of one function.
///
/// The GIL is its only lock, so a fork cannot leave it locked. Checking or dropping a trace may run Python, which lets
/// other threads in: no iterator is held across either.
class SignatureCache {
 public:
  std::shared_ptr<const Specialization> find(uint64_t hash, Call& call);
  void insert(uint64_t hash, std::shared_ptr<const Specialization> specialization);
  void clear();
  int traverse(visitproc visit, void* argument) const;

 private:
  static constexpr size_t kCapacity = 512;

  struct Entry {
    std::shared_ptr<const Specialization> specialization;
    uint64_t last_use;
  };
  /// Replaced, never resized. The newest entry is first.
  using Bucket = std::shared_ptr<std::vector<Entry>>;

  void evict_oldest();

  std::unordered_map<uint64_t, Bucket> buckets_;
  size_t size_ = 0;
  uint64_t clock_ = 0;
};

}  // namespace thor::python
