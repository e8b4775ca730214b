#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "cuda/binary.h"
#include "cuda/device.h"

namespace thor::cuda {

/// A kernel that is loaded on a GPU.
class Kernel final : public Function {
 public:
  Kernel(Gpu& gpu, const Binary& binary, std::string entry);
  ~Kernel() override;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  void launch(const Launch& launch, std::span<const uint64_t> parameters, StreamHandle stream) const override;

 private:
  friend class KernelCall;

  Result load(const ContextScope& api, const Binary& binary);
  void allow_shared_bytes(int bytes) const;

  Gpu& gpu_;
  std::string name_;
  ModuleHandle module_ = nullptr;
  FunctionHandle function_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::atomic<int> allowed_shared_bytes_{0};
};

/// One launch of a kernel in the driver's terms, for a stream or a graph. It points into `parameters` and itself.
class KernelCall {
 public:
  KernelCall(const Kernel& kernel, const Launch& launch, std::span<const uint64_t> parameters);
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;

  const KernelNodeParameters& get() const { return node_; }

 private:
  size_t bytes_;
  std::array<void*, 5> extra_;
  KernelNodeParameters node_;
};

}  // namespace thor::cuda
