#include "machine/device_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string_view>

#include "fault.h"

namespace thor::emulator {
namespace {

constexpr uint64_t kAlignment = 256;  // All that the driver promises.
constexpr uint64_t kGap = uint64_t{64} << 10;
constexpr uint64_t kArenaBytes = uint64_t{64} << 30;
constexpr uint64_t kMostPoisonedBytes = uint64_t{64} << 20;  // Untouched pages of larger blocks cost nothing.
constexpr int kHost = -1;

struct Arena {
  uint64_t start = 0;
  uint64_t end = 0;
};

// A fixed array, since the signal handler reads it.
std::array<Arena, 1024> arenas;
size_t arena_count = 0;
struct sigaction earlier_action;

// Never destroyed: the program's own destructors may still free memory.
auto& allocations = *new std::map<uint64_t, Allocation>;
auto& bytes_in_use = *new std::map<int, uint64_t>;

void explain_segmentation_fault(int signal, siginfo_t* details, void* /*context*/) {
  const auto address = reinterpret_cast<uint64_t>(details->si_addr);
  if (std::ranges::any_of(arenas, [&](const Arena& arena) { return address >= arena.start && address < arena.end; })) {
    constexpr std::string_view kMessage = "emulator: the host touched device memory\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  }
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
}

uint64_t reserve_addresses(uint64_t bytes) {
  static uint64_t next = 0;
  if (arena_count == 0) {
    struct sigaction action{};
    action.sa_sigaction = explain_segmentation_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &earlier_action);
  }
  // An odd multiple of the alignment, so that nothing can rely on more.
  const uint64_t span = (bytes + kGap) / (2 * kAlignment) * (2 * kAlignment);
  if (arena_count == 0 || next + span > arenas[arena_count - 1].end) {
    const uint64_t size = std::max(kArenaBytes, span + 2 * kGap);
    void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || arena_count == arenas.size()) decline(Result::OutOfMemory);
    next = reinterpret_cast<uint64_t>(start);
    arenas[arena_count++] = {next, next + size};
    next += kGap + kAlignment;
  }
  next += span;
  return next - span;
}

uint64_t& account_of(const Allocation& allocation) {
  return bytes_in_use[allocation.is_host() ? kHost : allocation.device];
}

Allocation& enter(const Allocation& allocation) {
  account_of(allocation) += allocation.bytes;
  return allocations[allocation.address] = allocation;
}

Allocation* allocation_from_below(uint64_t address) {
  const auto above = allocations.upper_bound(address);
  return above == allocations.begin() ? nullptr : &std::prev(above)->second;
}

}  // namespace

const char* name_of(Access access) {
  return access == Access::Read ? "read" : access == Access::Write ? "write" : "atomic update";
}

Allocation& allocate(uint64_t bytes, int device, Allocation::Origin origin) {
  Allocation allocation{.bytes = bytes, .device = device, .origin = origin};
  if (!allocation.is_host()) allocation.address = reserve_addresses(bytes);
  void* data = nullptr;
  if (posix_memalign(&data, kAlignment, bytes) != 0) decline(Result::OutOfMemory);
  std::memset(data, 0xff, std::min(bytes, kMostPoisonedBytes));
  allocation.data = static_cast<std::byte*>(data);
  if (allocation.is_host()) allocation.address = reinterpret_cast<uint64_t>(data);
  return enter(allocation);
}

Allocation& register_host_memory(void* memory, uint64_t bytes, int device) {
  return enter({.address = reinterpret_cast<uint64_t>(memory),
                .bytes = bytes,
                .data = static_cast<std::byte*>(memory),
                .device = device,
                .origin = Allocation::Origin::Registered});
}

void release(Allocation& allocation) {
  account_of(allocation) -= allocation.bytes;
  if (allocation.origin != Allocation::Origin::Registered) std::free(allocation.data);
  allocation.data = nullptr;
  allocation.state = Allocation::State::Freed;
  if (allocation.is_host()) allocations.erase(uint64_t{allocation.address});  // The host will reuse the address.
}

Allocation* allocation_at(uint64_t address) {
  Allocation* allocation = allocation_from_below(address);
  return allocation && allocation->holds(address, 1) ? allocation : nullptr;
}

Allocation& accessible_allocation(uint64_t address, uint64_t bytes, Access access) {
  Allocation* allocation = allocation_from_below(address);
  const bool inside = allocation && allocation->holds(address, bytes);
  if (inside && allocation->state == Allocation::State::Live) return *allocation;

  const std::string what = text("%s of %" PRIu64 " bytes at %#" PRIx64, name_of(access), bytes, address);
  if (inside && allocation->state == Allocation::State::Freed)
    fail(Result::IllegalAddress, "%s: the memory was freed", what.c_str());
  if (inside) fail(Result::IllegalAddress, "%s: its stream has not allocated the memory yet", what.c_str());
  if (Allocation* above = allocation_from_below(address + kGap / 2)) allocation = above;
  if (!allocation || address > allocation->address + allocation->bytes + kGap)
    fail(Result::IllegalAddress, "out-of-bounds %s: no device or pinned memory is near", what.c_str());
  fail(Result::IllegalAddress, "out-of-bounds %s: offset %" PRId64 " of an allocation of %" PRIu64 " bytes",
       what.c_str(), static_cast<int64_t>(address - allocation->address), allocation->bytes);
}

uint64_t allocated_bytes(int device) { return bytes_in_use[device]; }
uint64_t pinned_bytes() { return bytes_in_use[kHost]; }

}  // namespace thor::emulator
