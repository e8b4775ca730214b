#include "machine/counters.h"

#include <algorithm>
#include <cinttypes>

#include "fault.h"

namespace thor::emulator {
namespace {

constexpr uint64_t kSectorBytes = 32;
constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankBytes = 4;

/// At most one value for each lane.
class SmallSet {
 public:
  bool insert(uint64_t value) {
    for (int index = size_; index-- > 0;) {
      if (values_[index] == value) return false;
    }
    values_[size_++] = value;
    return true;
  }

 private:
  PerLane<uint64_t> values_;
  int size_ = 0;
};

}  // namespace

Counters::Buffer& Counters::buffer_of(const Allocation& allocation) {
  const auto found = std::ranges::find(buffers_, allocation.address, &Buffer::address);
  if (found != buffers_.end()) return *found;
  return buffers_.emplace_back(Buffer{.address = allocation.address, .bytes = allocation.bytes});
}

void Counters::count_global(const Allocation& allocation, const PerLane<uint64_t>& addresses, LaneMask mask,
                            uint32_t bytes, Access access) {
  Buffer& buffer = buffer_of(allocation);
  Traffic& traffic = access == Access::Read ? buffer.loads : buffer.stores;
  if (traffic.touched.empty()) traffic.touched.resize(allocation.bytes / kSectorBytes + 2);
  traffic.requests += 1;
  traffic.bytes += uint64_t{bytes} * std::popcount(mask);
  SmallSet sectors;
  for (const int lane : Lanes{mask}) {
    // An aligned access never spans two sectors.
    const uint64_t sector = addresses[lane] / kSectorBytes - allocation.address / kSectorBytes;
    if (!sectors.insert(sector)) continue;
    traffic.sectors += 1;
    traffic.distinct_sectors += !traffic.touched[sector];
    traffic.touched[sector] = true;
  }
}

void Counters::count_shared(const PerLane<uint64_t>& addresses, LaneMask mask, uint32_t bytes) {
  shared_bytes_ += uint64_t{bytes} * std::popcount(mask);
  // The hardware serves 128 bytes of requests at a time. Two aligned accesses share all their banks or none.
  const uint32_t lanes_per_phase = kBanks * kBankBytes / std::max(bytes, kBankBytes);
  for (uint32_t first = 0; first < kLanes; first += lanes_per_phase) {
    SmallSet words;
    std::array<uint32_t, kBanks> words_in_bank{};
    uint32_t ways = 0;
    for (const int lane : Lanes{mask & (kAllLanes >> (kLanes - lanes_per_phase) << first)}) {
      const uint64_t word = addresses[lane] / kBankBytes;
      if (words.insert(word)) ways = std::max(ways, ++words_in_bank[word % kBanks]);
    }
    if (ways > 1) bank_conflicts_ += ways - 1;
    worst_bank_conflict_ = std::max(worst_bank_conflict_, ways);
  }
}

std::string Counters::Traffic::json() const {
  return text(R"({"bytes": %)" PRIu64 R"(, "sectors": %)" PRIu64 R"(, "requests": %)" PRIu64
              R"(, "distinct_sectors": %)" PRIu64 "}",
              bytes, sectors, requests, distinct_sectors);
}

std::string Counters::json() const {
  std::string buffers;
  for (const Buffer& buffer : buffers_) {
    buffers += text(R"(%s{"address": %)" PRIu64 R"(, "size": %)" PRIu64 R"(, "loads": %s, "stores": %s})",
                    buffers.empty() ? "" : ", ", buffer.address, buffer.bytes, buffer.loads.json().c_str(),
                    buffer.stores.json().c_str());
  }
  return text(R"("instructions": %)" PRIu64 R"(, "matrix_instructions": %)" PRIu64 R"(, "local_bytes": %)" PRIu64
              R"(, "shared_bytes": %)" PRIu64 R"(, "bank_conflicts": %)" PRIu64 R"(, "worst_bank_conflict": %u)",
              instructions, matrix_instructions, local_bytes_, shared_bytes_, bank_conflicts_, worst_bank_conflict_) +
         R"(, "buffers": [)" + buffers + "]";
}

}  // namespace thor::emulator
