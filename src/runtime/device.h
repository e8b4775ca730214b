#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/backend.h"
#include "runtime/launch.h"

namespace thor {

/// Code that is loaded on a device.
class Function {
 public:
  virtual ~Function() = default;
  /// Returns once the work is done (CPU) or queued (GPU).
  virtual void launch(const Launch& launch, std::span<const uint64_t> parameters) const = 0;
};

/// Somewhere to keep arrays and run kernels. It is thread-safe and lives for ever.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;         ///< `cpu`, `cuda:0`, ...
  virtual std::string description() const = 0;  ///< The hardware, in words.
  virtual bool is_host() const = 0;
  virtual const Backend& backend() const = 0;

  /// Aligned to at least 64 bytes. Throws `std::bad_alloc`.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory, size_t bytes) noexcept = 0;
  /// Both are ordered after earlier launches, and are finished with the host's memory when they return.
  virtual void upload(void* destination, const void* host, size_t bytes) = 0;
  virtual void download(void* host, const void* source, size_t bytes) = 0;

  /// `binary` is from `backend().compile`, and `entry` is the kernel's name.
  virtual std::shared_ptr<const Function> load(std::string_view binary, const std::string& entry) = 0;
};

}  // namespace thor
