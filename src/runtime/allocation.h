#pragma once

#include <cstddef>

#include "runtime/device.h"

namespace thor {

/// Device memory that is released at the end of a scope. Zero bytes cost nothing.
class Allocation {
 public:
  Allocation(Device& device, size_t bytes)
      : device_(device), bytes_(bytes), data_(bytes > 0 ? device.allocate(bytes) : nullptr) {}
  ~Allocation() {
    if (data_ != nullptr) device_.release(data_, bytes_);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  Device& device_;
  size_t bytes_;
  void* data_;
};

}  // namespace thor
