#include "signature_cache.h"

#include <utility>

namespace thor::python {

std::shared_ptr<const Specialization> SignatureCache::find(uint64_t hash, Call& call) {
  const auto found = buckets_.find(hash);
  if (found == buckets_.end()) return nullptr;
  const Bucket bucket = found->second;
  for (Entry& entry : *bucket) {
    if (!entry.specialization->accept(call)) continue;
    entry.last_use = ++clock_;
    return entry.specialization;
  }
  return nullptr;
}

void SignatureCache::insert(uint64_t hash, std::shared_ptr<const Specialization> specialization) {
  auto entries = std::make_shared<std::vector<Entry>>();
  entries->push_back({std::move(specialization), ++clock_});
  Bucket& bucket = buckets_[hash];
  if (bucket) entries->insert(entries->end(), bucket->begin(), bucket->end());
  bucket = std::move(entries);
  if (++size_ > kCapacity) evict_oldest();
}

void SignatureCache::evict_oldest() {
  uint64_t oldest = clock_;
  uint64_t oldest_hash = 0;
  for (const auto& [hash, bucket] : buckets_) {
    for (const Entry& entry : *bucket)
      if (entry.last_use <= oldest) std::tie(oldest, oldest_hash) = std::pair(entry.last_use, hash);
  }
  const Bucket retired = buckets_[oldest_hash];  // Dies last, when the cache is whole again.
  auto entries = std::make_shared<std::vector<Entry>>(*retired);
  size_ -= std::erase_if(*entries, [&](const Entry& entry) { return entry.last_use == oldest; });
  if (entries->empty()) {
    buckets_.erase(oldest_hash);
  } else {
    buckets_[oldest_hash] = std::move(entries);
  }
}

void SignatureCache::clear() {
  size_ = 0;
  const auto retired = std::exchange(buckets_, {});
}

int SignatureCache::traverse(visitproc visit, void* argument) const {
  for (const auto& [hash, bucket] : buckets_) {
    for (const Entry& entry : *bucket)
      if (const int status = visit(entry.specialization->owner().ptr(), argument)) return status;
  }
  return 0;
}

}  // namespace thor::python
