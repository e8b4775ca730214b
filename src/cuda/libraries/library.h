#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "runtime/device.h"

namespace thor::cuda {

/// An NVIDIA library that Thor can do without. Once opened, it stays for ever.
class Library {
 public:
  virtual ~Library() = default;

 protected:
  /// These throw `DeviceError`.
  Library(std::string_view name, const std::string& path);
  void* find(const char* symbol) const;
  /// Versions are the library's own numbers, and CUDA's are like 12090.
  void require(size_t version, size_t oldest, size_t cuda_version) const;

 private:
  std::string name_;
  void* handle_;
};

/// Null if the host finds no library of this name, or if `open` throws for its path, which the user is told once.
Library* open_library(std::string_view name, const std::function<Library*(const std::string& path)>& open);

/// A library call as a stage. `prepare` runs for each executable, with the GPU's context current.
Stage library_stage(std::string description, std::vector<Argument> arguments,
                    std::function<std::shared_ptr<const Function>(Device&)> prepare);

/// A library's handle on each device, made at first use.
template <typename Handle>
class Handles {
 public:
  template <typename Create>
  Handle on(const Device& device, Create create) {
    const std::scoped_lock lock(mutex_);
    Handle& handle = handles_[&device];
    if (!handle) handle = create();
    return handle;
  }

 private:
  std::mutex mutex_;
  std::map<const Device*, Handle> handles_;
};

}  // namespace thor::cuda
