#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "driver/api.h"

namespace thor::emulator {

inline constexpr uint32_t kMostThreadsPerBlock = 1024;
inline constexpr uint32_t kDefaultSharedBytes = 48 << 10;
inline constexpr uint32_t kReservedSharedBytes = 1 << 10;

struct Architecture {
  int sm;
  int multiprocessors;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int shared_kibibytes_per_multiprocessor;

  uint32_t shared_bytes_per_block() const { return shared_kibibytes_per_multiprocessor * 1024 - kReservedSharedBytes; }
};

/// A device and its primary context, which is its only one.
struct Device {
  int ordinal = 0;
  Architecture architecture{};
  uint64_t memory_limit = uint64_t{8} << 30;
  uint64_t reachable = 0;  ///< A bit for each device whose memory its kernels may use.
  int retains = 0;
  Result sticky_error = Result::Success;

  Handle context() const { return 0xc0de0000 + ordinal * 0x100; }
  void check_health() const;
};

/// What tests can see and set.
struct Controls {
  int driver_version = 13000;
  bool recording = false;
  std::vector<std::string> launches;  ///< As JSON.
  std::vector<std::string> faults;
  std::map<std::string, uint64_t> calls;
  std::map<std::string, std::pair<Result, int>> planted_errors;  ///< With how many calls each is to fail.
  uint64_t loaded_modules = 0;
};

Controls& controls();
std::vector<Device>& devices();
Device& device_numbered(int ordinal);
Device& device_of_context(Handle context);
/// The calling thread's context stack.
std::vector<Device*>& current_devices();
Device& current_device();

Handle new_handle();

template <typename Object>
class Registry {
 public:
  explicit Registry(const char* kind) : kind_(kind) {}

  Handle add(std::shared_ptr<Object> object) { return objects_.emplace(new_handle(), std::move(object)).first->first; }
  std::shared_ptr<Object> operator[](Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) fail(Result::InvalidHandle, "%#zx is not a live %s", handle, kind_);
    return found->second;
  }
  std::shared_ptr<Object> remove(Handle handle) {
    std::shared_ptr<Object> object = (*this)[handle];
    objects_.erase(handle);
    return object;
  }

 private:
  const char* kind_;
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

/// Stores through a pointer that the caller may have left null.
template <typename T, typename Value>
void give(T* destination, Value value) {
  if (destination) *destination = static_cast<T>(value);
}

}  // namespace thor::emulator
