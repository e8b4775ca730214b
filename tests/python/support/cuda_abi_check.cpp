// Compiles only if Thor's declarations of the driver and NVRTC agree with NVIDIA's headers.

#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>

#include <cstddef>
#include <type_traits>

#include "cuda/driver_api.h"
#include "cuda/nvrtc_api.h"
#include "same_abi.h"

namespace thor::cuda {

SAME_ABI(Result, CUresult);
SAME_ABI(Attribute, CUdevice_attribute);
SAME_ABI(ContextHandle, CUcontext);
SAME_ABI(ModuleHandle, CUmodule);
SAME_ABI(FunctionHandle, CUfunction);
SAME_ABI(StreamHandle, CUstream);
SAME_ABI(EventHandle, CUevent);
SAME_ABI(GraphHandle, CUgraph);
SAME_ABI(GraphNodeHandle, CUgraphNode);
SAME_ABI(GraphInstanceHandle, CUgraphExec);
SAME_ABI(UserObjectHandle, CUuserObject);
SAME_ABI(FunctionAttribute, CUfunction_attribute);
SAME_ABI(PointerAttribute, CUpointer_attribute);
SAME_ABI(CaptureStatus, CUstreamCaptureStatus);
SAME_ABI(CaptureMode, CUstreamCaptureMode);
SAME_ABI(KernelNodeParameters, CUDA_KERNEL_NODE_PARAMS_v2);
SAME_ABI(NvrtcResult, nvrtcResult);
SAME_ABI(NvrtcProgram, nvrtcProgram);

// Every driver exports these two, which CUDA 13's header has dropped. Their types are in NVIDIA's other header.
#if CUDA_VERSION >= 13000
#undef cuEventElapsedTime
#undef cuStreamGetCaptureInfo_v2
extern std::remove_pointer_t<PFN_cuEventElapsedTime_v2000> cuEventElapsedTime;
extern std::remove_pointer_t<PFN_cuStreamGetCaptureInfo_v11030> cuStreamGetCaptureInfo_v2;
#endif

THOR_DRIVER_FUNCTIONS(CHECK_FUNCTION)
THOR_NVRTC_FUNCTIONS(CHECK_FUNCTION)

SAME_VALUE(Result::Success, CUDA_SUCCESS);
SAME_VALUE(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(Result::NotInitialized, CUDA_ERROR_NOT_INITIALIZED);
SAME_VALUE(Result::StubLibrary, CUDA_ERROR_STUB_LIBRARY);
SAME_VALUE(Result::NoDevice, CUDA_ERROR_NO_DEVICE);
SAME_VALUE(Result::NoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
SAME_VALUE(Result::UnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME_VALUE(Result::DriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
SAME_VALUE(Result::CaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
SAME_VALUE(Attribute::MultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME_VALUE(Attribute::MemoryKilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
SAME_VALUE(Attribute::MemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
SAME_VALUE(Attribute::ComputeCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_VALUE(Attribute::ComputeCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_VALUE(LaunchKey::End, CU_LAUNCH_PARAM_END_AS_INT);
SAME_VALUE(LaunchKey::BufferPointer, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
SAME_VALUE(LaunchKey::BufferSize, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
SAME_VALUE(Result::NotReady, CUDA_ERROR_NOT_READY);
SAME_VALUE(FunctionAttribute::MaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME_VALUE(PointerAttribute::DeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME_VALUE(CaptureStatus::None, CU_STREAM_CAPTURE_STATUS_NONE);
SAME_VALUE(CaptureMode::Relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
SAME_VALUE(kEventDisableTiming, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(kHostMemoryPortable, CU_MEMHOSTALLOC_PORTABLE);
SAME_VALUE(kHostMemoryMapped, CU_MEMHOSTALLOC_DEVICEMAP);
SAME_VALUE(kUserObjectNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
SAME_VALUE(kUserObjectMove, CU_GRAPH_USER_OBJECT_MOVE);
SAME_VALUE(NvrtcResult::Success, NVRTC_SUCCESS);
SAME_VALUE(NvrtcResult::OutOfMemory, NVRTC_ERROR_OUT_OF_MEMORY);
SAME_VALUE(NvrtcResult::CompilationFailed, NVRTC_ERROR_COMPILATION);

#define SAME_PLACE(ours, nvidia) \
  static_assert(offsetof(KernelNodeParameters, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, nvidia))

SAME_PLACE(function, func);
SAME_PLACE(grid_x, gridDimX);
SAME_PLACE(block_x, blockDimX);
SAME_PLACE(shared_bytes, sharedMemBytes);
SAME_PLACE(extra, extra);

}  // namespace thor::cuda
