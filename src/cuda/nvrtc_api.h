#pragma once

#include <cstddef>

// The part of NVRTC's interface that Thor uses, the same in CUDA 12 and 13. Declaring it here lets Thor build without
// a toolkit; a test compares it with NVIDIA's header.

namespace thor::cuda {

enum class NvrtcResult : int { Success = 0, OutOfMemory = 1, CompilationFailed = 6 };
using NvrtcProgram = struct NvrtcProgramState*;

/// Calls `X(member, symbol, type)` for each entry point.
#define THOR_NVRTC_FUNCTIONS(X)                                                                        \
  X(version, nvrtcVersion, NvrtcResult(int*, int*))                                                    \
  X(error_string, nvrtcGetErrorString, const char*(NvrtcResult))                                       \
  X(architecture_count, nvrtcGetNumSupportedArchs, NvrtcResult(int*))                                  \
  X(architectures, nvrtcGetSupportedArchs, NvrtcResult(int*))                                          \
  X(create, nvrtcCreateProgram,                                                                        \
    NvrtcResult(NvrtcProgram*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(destroy, nvrtcDestroyProgram, NvrtcResult(NvrtcProgram*))                                          \
  X(compile, nvrtcCompileProgram, NvrtcResult(NvrtcProgram, int, const char* const*))                  \
  X(log_size, nvrtcGetProgramLogSize, NvrtcResult(NvrtcProgram, size_t*))                              \
  X(log, nvrtcGetProgramLog, NvrtcResult(NvrtcProgram, char*))                                         \
  X(cubin_size, nvrtcGetCUBINSize, NvrtcResult(NvrtcProgram, size_t*))                                 \
  X(cubin, nvrtcGetCUBIN, NvrtcResult(NvrtcProgram, char*))                                            \
  X(ptx_size, nvrtcGetPTXSize, NvrtcResult(NvrtcProgram, size_t*))                                     \
  X(ptx, nvrtcGetPTX, NvrtcResult(NvrtcProgram, char*))

}  // namespace thor::cuda
