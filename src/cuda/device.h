#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "cuda/driver.h"
#include "runtime/device.h"

namespace thor {
struct Status;
}

namespace thor::cuda {

class EventPool;
class MemoryPool;

/// One GPU, used through its primary context, which other libraries share.
class Gpu final : public Device {
 public:
  explicit Gpu(int ordinal);
  ~Gpu() override;

  std::string name() const override;
  std::string description() const override;
  bool is_host() const override { return false; }
  const Backend& backend() const override;
  std::shared_ptr<const Function> load(std::string_view binary, const std::string& entry) override;

  int ordinal() const { return ordinal_; }
  int sm() const { return sm_; }
  int attribute(Attribute which) const;

  /// Made at first use: it costs hundreds of megabytes, which merely listing a GPU should not.
  ContextHandle context();
  ContextScope enter() { return ContextScope(context()); }

  EventPool& events() { return *events_; }
  MemoryPool& memory() { return *memory_; }
  MemoryPool& pinned_memory() { return *pinned_memory_; }

  /// Where kernels that nobody waits for record a bad index. It is host memory, so looking costs no copy.
  Status* status();
  /// Follows each wait on the caller's behalf: releases what finished work held, and throws its `IndexError`.
  void settle();
  /// Waits for every stream, and settles.
  void synchronize();
  /// Returns idle memory to the driver.
  void empty_cache();

 private:
  int ordinal_;
  DeviceHandle handle_ = 0;
  int sm_ = 0;
  std::unique_ptr<EventPool> events_;
  std::unique_ptr<MemoryPool> memory_;
  std::unique_ptr<MemoryPool> pinned_memory_;

  std::mutex mutex_;
  std::atomic<ContextHandle> context_{nullptr};
  std::atomic<Status*> status_{nullptr};
};

/// Zero if there is no usable driver.
int device_count();

/// Throws `DeviceError`, with the cause and the fix, if there is no such GPU.
Gpu& device(int ordinal);

/// Throws `ValueError` if `device` is the CPU.
Gpu& gpu(Device& device);

/// The GPU on which another library made `stream`, or allocated `memory`.
Gpu& gpu_of(StreamHandle stream);
Gpu& gpu_holding(const void* memory);

}  // namespace thor::cuda
