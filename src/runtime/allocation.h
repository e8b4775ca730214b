#pragma once

#include <cstddef>

#include "runtime/host_memory.h"

namespace thor {

/// Host memory that is released at the end of a scope. Zero bytes cost nothing.
class Allocation {
 public:
  explicit Allocation(size_t bytes) : bytes_(bytes), data_(bytes > 0 ? allocate_host(bytes) : nullptr) {}
  ~Allocation() {
    if (data_ != nullptr) release_host(data_, bytes_);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  size_t bytes_;
  void* data_;
};

}  // namespace thor
