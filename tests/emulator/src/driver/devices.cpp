#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "driver/state.h"
#include "driver/stream.h"

namespace thor::emulator {
namespace {

// As the A100, RTX 3090, RTX 4090, H100, B200, RTX 5090 and GB10.
constexpr Architecture kArchitectures[] = {
    {80, 108, 2048, 32, 164},  {86, 82, 1536, 16, 100},   {89, 128, 1536, 24, 100}, {90, 132, 2048, 32, 228},
    {100, 148, 2048, 32, 228}, {120, 170, 1536, 24, 100}, {121, 48, 1536, 24, 100},
};

std::vector<Device> read_devices() {
  std::vector<Device> found;
  const char* list = std::getenv("THOR_EMULATOR_SM");
  for (char* rest = const_cast<char*>(list ? list : "120"); *rest != '\0'; rest += *rest == ',') {
    const auto* architecture = std::ranges::find(kArchitectures, std::strtol(rest, &rest, 10), &Architecture::sm);
    if (architecture == std::end(kArchitectures)) {
      std::fprintf(stderr, "emulator: '%s' lists an architecture other than 80, 86, 89, 90, 100, 120 and 121\n", list);
      std::_Exit(2);
    }
    const int ordinal = static_cast<int>(found.size());
    found.push_back({.ordinal = ordinal, .architecture = *architecture, .reachable = uint64_t{1} << ordinal});
  }
  return found;
}

int attribute_of(const Device& device, int attribute) {
  const Architecture& architecture = device.architecture;
  switch (attribute) {
    case 1:                               // MAX_THREADS_PER_BLOCK
    case 2:                               // MAX_BLOCK_DIM_X
    case 3: return kMostThreadsPerBlock;  // MAX_BLOCK_DIM_Y
    case 4: return 64;                    // MAX_BLOCK_DIM_Z
    case 5: return INT32_MAX;             // MAX_GRID_DIM_X
    case 6:                               // MAX_GRID_DIM_Y
    case 7: return UINT16_MAX;            // MAX_GRID_DIM_Z
    case 8: return kDefaultSharedBytes;   // MAX_SHARED_MEMORY_PER_BLOCK
    case 10: return 32;                   // WARP_SIZE
    case 12:                              // MAX_REGISTERS_PER_BLOCK
    case 82: return 65536;                // MAX_REGISTERS_PER_MULTIPROCESSOR
    case 16: return architecture.multiprocessors;
    case 18: return 0;          // INTEGRATED
    case 19:                    // CAN_MAP_HOST_MEMORY
    case 31:                    // CONCURRENT_KERNELS
    case 41:                    // UNIFIED_ADDRESSING
    case 115: return 1;         // MEMORY_POOLS_SUPPORTED
    case 36: return 2'000'000;  // MEMORY_CLOCK_RATE, in kHz
    case 37: return 2048;       // GLOBAL_MEMORY_BUS_WIDTH: with the clock, 1,024 GB/s
    case 38: return 64 << 10;   // L2_CACHE_SIZE: small, so that sizes beyond it stay quick.
    case 39: return architecture.threads_per_multiprocessor;
    case 75: return architecture.sm / 10;
    case 76: return architecture.sm % 10;
    case 81: return architecture.shared_kibibytes_per_multiprocessor * 1024;
    case 97: return static_cast<int>(architecture.shared_bytes_per_block());
    case 106: return architecture.blocks_per_multiprocessor;
    case 111: return kReservedSharedBytes;
    default: fail(Result::InvalidValue, "the emulator does not know device attribute %d", attribute);
  }
}

}  // namespace

Controls& controls() {
  static Controls& instance = *new Controls;
  return instance;
}

std::vector<Device>& devices() {
  static auto& all = *new std::vector<Device>(read_devices());
  return all;
}

void Device::check_health() const {
  if (sticky_error != Result::Success) decline(sticky_error);
}

Device& device_numbered(int ordinal) {
  if (ordinal < 0 || ordinal >= std::ssize(devices())) decline(Result::InvalidDevice);
  return devices()[ordinal];
}

Device& device_of_context(Handle context) {
  const auto found = std::ranges::find(devices(), context, &Device::context);
  if (found == devices().end() || found->retains == 0) fail(Result::InvalidContext, "%#zx is not a context", context);
  return *found;
}

std::vector<Device*>& current_devices() {
  // Never destroyed: the program's static destructors run after a thread's.
  thread_local auto& stack = *new std::vector<Device*>;
  return stack;
}

Device& current_device() {
  if (current_devices().empty()) fail(Result::InvalidContext, "this thread has no current context");
  return *current_devices().back();
}

Handle new_handle() {
  static Handle last = 0x10000000;
  return last += 0x10;
}

THOR_EXPORT Result cuDeviceGetCount(int* count) {
  return call(__func__, Needs::Initialization, [&] { give(count, devices().size()); });
}

THOR_EXPORT Result cuDeviceGet(int* device, int ordinal) {
  return call(__func__, Needs::Initialization, [&] { *device = device_numbered(ordinal).ordinal; });
}

THOR_EXPORT Result cuDeviceGetName(char* name, int length, int device) {
  return call(__func__, Needs::Initialization,
              [&] { std::snprintf(name, length, "Emulated sm_%d", device_numbered(device).architecture.sm); });
}

THOR_EXPORT Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call(__func__, Needs::Initialization, [&] { *value = attribute_of(device_numbered(device), attribute); });
}

THOR_EXPORT Result cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return call(__func__, Needs::Initialization, [&] { *bytes = device_numbered(device).memory_limit; });
}

THOR_EXPORT Result cuDeviceCanAccessPeer(int* can, int device, int peer) {
  return call(__func__, Needs::Initialization, [&] { *can = &device_numbered(device) != &device_numbered(peer); });
}

THOR_EXPORT Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return call(__func__, Needs::Initialization, [&] {
    ++device_numbered(device).retains;
    *context = device_numbered(device).context();
  });
}

THOR_EXPORT Result cuDevicePrimaryCtxRelease_v2(int device) {
  return call(__func__, Needs::Initialization, [&] { --device_of_context(device_numbered(device).context()).retains; });
}

THOR_EXPORT Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return call(__func__, Needs::Initialization, [&] {
    give(flags, 0);
    give(active, device_numbered(device).retains > 0);
  });
}

THOR_EXPORT Result cuCtxPushCurrent_v2(Handle context) {
  return call(__func__, Needs::Initialization, [&] { current_devices().push_back(&device_of_context(context)); });
}

THOR_EXPORT Result cuCtxPopCurrent_v2(Handle* context) {
  return call(__func__, Needs::Initialization, [&] {
    give(context, current_device().context());
    current_devices().pop_back();
  });
}

THOR_EXPORT Result cuCtxSetCurrent(Handle context) {
  return call(__func__, Needs::Initialization, [&] {
    if (!current_devices().empty()) current_devices().pop_back();
    if (context) current_devices().push_back(&device_of_context(context));
  });
}

THOR_EXPORT Result cuCtxGetCurrent(Handle* context) {
  return call(__func__, Needs::Initialization,
              [&] { *context = current_devices().empty() ? 0 : current_device().context(); });
}

/// Asking is a fair way to learn that there is no context, so that is no fault here.
THOR_EXPORT Result cuCtxGetDevice(int* device) {
  return call(__func__, Needs::Initialization, [&] {
    if (current_devices().empty()) decline(Result::InvalidContext);
    *device = current_device().ordinal;
  });
}

THOR_EXPORT Result cuCtxSynchronize() {
  return call(__func__, [] {
    forbid_while_device_captures(current_device());
    synchronize(current_device());
    current_device().check_health();
  });
}

THOR_EXPORT Result cuCtxEnablePeerAccess(Handle peer, unsigned /*flags*/) {
  return call(__func__, [&] {
    const uint64_t bit = uint64_t{1} << device_of_context(peer).ordinal;
    if (current_device().reachable & bit) decline(Result::PeerAlreadyEnabled);
    current_device().reachable |= bit;
  });
}

}  // namespace thor::emulator
