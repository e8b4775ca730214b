#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/backend.h"
#include "runtime/launch.h"
#include "runtime/stream_handle.h"

namespace thor {

/// Code that is loaded on a device.
class Function {
 public:
  virtual ~Function() = default;
  /// On the CPU, returns once the work is done. On a GPU, whose context is current, it only queues the work on
  /// `stream`, which may be under capture: so it neither waits nor allocates.
  virtual void launch(const Launch& launch, std::span<const uint64_t> parameters, StreamHandle stream) const = 0;
};

/// Somewhere to keep arrays and run kernels. It is thread-safe and lives for ever.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;         ///< `cpu`, `cuda:0`, ...
  virtual std::string description() const = 0;  ///< The hardware, in words.
  virtual bool is_host() const = 0;
  virtual const Backend& backend() const = 0;

  /// `binary` is from `backend().compile`, and `entry` is the kernel's name.
  virtual std::shared_ptr<const Function> load(std::string_view binary, const std::string& entry) = 0;
};

}  // namespace thor
