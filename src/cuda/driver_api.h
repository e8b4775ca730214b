#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/stream_handle.h"

// The part of the CUDA driver's interface that Thor uses. Each symbol is spelled with its version suffix, so the ABI
// depends on neither the build's toolkit nor the driver. A test compares this file with NVIDIA's header.

namespace thor::cuda {

using DeviceHandle = int;
using DeviceAddress = unsigned long long;
using ContextHandle = struct ContextState*;
using ModuleHandle = struct ModuleState*;
using FunctionHandle = struct FunctionState*;
using EventHandle = struct EventState*;
using GraphHandle = struct GraphState*;
using GraphNodeHandle = struct GraphNodeState*;
using GraphInstanceHandle = struct GraphInstanceState*;
using UserObjectHandle = struct UserObjectState*;

enum class Result : int {
  Success = 0,
  OutOfMemory = 2,
  NotInitialized = 3,
  StubLibrary = 34,
  NoDevice = 100,
  NoBinaryForGpu = 209,
  UnsupportedPtxVersion = 222,
  NotReady = 600,
  DriverMismatch = 803,
  CaptureImplicit = 906,
};

enum class Attribute : int {
  MultiprocessorCount = 16,
  MemoryKilohertz = 36,
  MemoryBusBits = 37,
  ComputeCapabilityMajor = 75,
  ComputeCapabilityMinor = 76,
};

enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8 };
enum class PointerAttribute : int { DeviceOrdinal = 9 };
enum class CaptureStatus : int { None = 0 };
enum class CaptureMode : int { Relaxed = 2 };

/// Keys of the list that ends `cuLaunchKernel`'s arguments.
enum class LaunchKey : uintptr_t { End = 0, BufferPointer = 1, BufferSize = 2 };

constexpr uintptr_t kLegacyStream = 1;
constexpr uintptr_t kPerThreadStream = 2;
constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventDisableTiming = 2;
constexpr unsigned kHostMemoryPortable = 1;
constexpr unsigned kHostMemoryMapped = 2;
constexpr unsigned kUserObjectNoDestructorSync = 1;
constexpr unsigned kUserObjectMove = 1;

struct KernelNodeParameters {
  FunctionHandle function = nullptr;
  unsigned grid_x = 1, grid_y = 1, grid_z = 1;
  unsigned block_x = 1, block_y = 1, block_z = 1;
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* kernel = nullptr;
  ContextHandle context = nullptr;
};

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
  X(context_device, cuCtxGetDevice, Result(DeviceHandle*))                                                             \
  X(synchronize_context, cuCtxSynchronize, Result())                                                                   \
  X(memory_info, cuMemGetInfo_v2, Result(size_t*, size_t*))                                                            \
  X(allocate, cuMemAlloc_v2, Result(DeviceAddress*, size_t))                                                           \
  X(free, cuMemFree_v2, Result(DeviceAddress))                                                                         \
  X(allocate_pinned, cuMemHostAlloc, Result(void**, size_t, unsigned))                                                 \
  X(free_pinned, cuMemFreeHost, Result(void*))                                                                         \
  X(pointer_attribute, cuPointerGetAttribute, Result(void*, PointerAttribute, DeviceAddress))                          \
  X(copy_to_device, cuMemcpyHtoDAsync_v2, Result(DeviceAddress, const void*, size_t, StreamHandle))                    \
  X(copy_to_host, cuMemcpyDtoHAsync_v2, Result(void*, DeviceAddress, size_t, StreamHandle))                            \
  X(copy_on_device, cuMemcpyDtoDAsync_v2, Result(DeviceAddress, DeviceAddress, size_t, StreamHandle))                  \
  X(copy_between_devices, cuMemcpyPeerAsync,                                                                           \
    Result(DeviceAddress, ContextHandle, DeviceAddress, ContextHandle, size_t, StreamHandle))                          \
  X(create_stream, cuStreamCreate, Result(StreamHandle*, unsigned))                                                    \
  X(destroy_stream, cuStreamDestroy_v2, Result(StreamHandle))                                                          \
  X(stream_context, cuStreamGetCtx, Result(StreamHandle, ContextHandle*))                                              \
  X(synchronize_stream, cuStreamSynchronize, Result(StreamHandle))                                                     \
  X(wait_for_event, cuStreamWaitEvent, Result(StreamHandle, EventHandle, unsigned))                                    \
  X(capture_info, cuStreamGetCaptureInfo_v2,                                                                           \
    Result(StreamHandle, CaptureStatus*, uint64_t*, GraphHandle*, const GraphNodeHandle**, size_t*))                   \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, Result(CaptureMode*))                                    \
  X(create_event, cuEventCreate, Result(EventHandle*, unsigned))                                                       \
  X(record_event, cuEventRecord, Result(EventHandle, StreamHandle))                                                    \
  X(query_event, cuEventQuery, Result(EventHandle))                                                                    \
  X(synchronize_event, cuEventSynchronize, Result(EventHandle))                                                        \
  X(elapsed_time, cuEventElapsedTime, Result(float*, EventHandle, EventHandle))                                        \
  X(load_module, cuModuleLoadData, Result(ModuleHandle*, const void*))                                                 \
  X(unload_module, cuModuleUnload, Result(ModuleHandle))                                                               \
  X(find_function, cuModuleGetFunction, Result(FunctionHandle*, ModuleHandle, const char*))                            \
  X(set_function_attribute, cuFuncSetAttribute, Result(FunctionHandle, FunctionAttribute, int))                        \
  X(launch, cuLaunchKernel,                                                                                            \
    Result(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, StreamHandle, void**, \
           void**))                                                                                                    \
  X(create_graph, cuGraphCreate, Result(GraphHandle*, unsigned))                                                       \
  X(destroy_graph, cuGraphDestroy, Result(GraphHandle))                                                                \
  X(add_kernel_node, cuGraphAddKernelNode_v2,                                                                          \
    Result(GraphNodeHandle*, GraphHandle, const GraphNodeHandle*, size_t, const KernelNodeParameters*))                \
  X(instantiate_graph, cuGraphInstantiateWithFlags, Result(GraphInstanceHandle*, GraphHandle, unsigned long long))     \
  X(update_kernel_node, cuGraphExecKernelNodeSetParams_v2,                                                             \
    Result(GraphInstanceHandle, GraphNodeHandle, const KernelNodeParameters*))                                         \
  X(launch_graph, cuGraphLaunch, Result(GraphInstanceHandle, StreamHandle))                                            \
  X(destroy_graph_instance, cuGraphExecDestroy, Result(GraphInstanceHandle))                                           \
  X(create_user_object, cuUserObjectCreate, Result(UserObjectHandle*, void*, void (*)(void*), unsigned, unsigned))     \
  X(attach_user_object, cuGraphRetainUserObject, Result(GraphHandle, UserObjectHandle, unsigned, unsigned))

}  // namespace thor::cuda
