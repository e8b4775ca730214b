#pragma once

#include <cstddef>
#include <cstdint>

// The part of the CUDA driver's interface that Thor uses. Each symbol is spelled with its version suffix, so the ABI
// depends on neither the build's toolkit nor the driver. A test compares this file with NVIDIA's header.

namespace thor::cuda {

using DeviceHandle = int;
using DeviceAddress = unsigned long long;
using ContextHandle = struct ContextState*;
using ModuleHandle = struct ModuleState*;
using FunctionHandle = struct FunctionState*;
using StreamHandle = struct StreamState*;

enum class Result : int {
  Success = 0,
  OutOfMemory = 2,
  NotInitialized = 3,
  StubLibrary = 34,
  NoDevice = 100,
  UnsupportedPtxVersion = 222,
  DriverMismatch = 803,
};

enum class Attribute : int {
  MultiprocessorCount = 16,
  ComputeCapabilityMajor = 75,
  ComputeCapabilityMinor = 76,
};

/// Keys of the list that ends `cuLaunchKernel`'s arguments.
enum class LaunchKey : uintptr_t { End = 0, BufferPointer = 1, BufferSize = 2 };

/// Calls `X(member, symbol, type)` for each entry point.
#define THOR_DRIVER_FUNCTIONS(X)                                                                                       \
  X(version, cuDriverGetVersion, Result(int*))                                                                         \
  X(initialize, cuInit, Result(unsigned))                                                                              \
  X(error_name, cuGetErrorName, Result(Result, const char**))                                                          \
  X(error_string, cuGetErrorString, Result(Result, const char**))                                                      \
  X(device_count, cuDeviceGetCount, Result(int*))                                                                      \
  X(device, cuDeviceGet, Result(DeviceHandle*, int))                                                                   \
  X(device_name, cuDeviceGetName, Result(char*, int, DeviceHandle))                                                    \
  X(device_attribute, cuDeviceGetAttribute, Result(int*, Attribute, DeviceHandle))                                     \
  X(device_memory, cuDeviceTotalMem_v2, Result(size_t*, DeviceHandle))                                                 \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, Result(ContextHandle*, DeviceHandle))                            \
  X(push_context, cuCtxPushCurrent_v2, Result(ContextHandle))                                                          \
  X(pop_context, cuCtxPopCurrent_v2, Result(ContextHandle*))                                                           \
  X(memory_info, cuMemGetInfo_v2, Result(size_t*, size_t*))                                                            \
  X(allocate, cuMemAlloc_v2, Result(DeviceAddress*, size_t))                                                           \
  X(free, cuMemFree_v2, Result(DeviceAddress))                                                                         \
  X(copy_to_device, cuMemcpyHtoDAsync_v2, Result(DeviceAddress, const void*, size_t, StreamHandle))                    \
  X(copy_to_host, cuMemcpyDtoHAsync_v2, Result(void*, DeviceAddress, size_t, StreamHandle))                            \
  X(synchronize, cuStreamSynchronize, Result(StreamHandle))                                                            \
  X(load_module, cuModuleLoadData, Result(ModuleHandle*, const void*))                                                 \
  X(unload_module, cuModuleUnload, Result(ModuleHandle))                                                               \
  X(find_function, cuModuleGetFunction, Result(FunctionHandle*, ModuleHandle, const char*))                            \
  X(launch, cuLaunchKernel,                                                                                            \
    Result(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, StreamHandle, void**, \
           void**))

}  // namespace thor::cuda
