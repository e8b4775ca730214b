#pragma once

#include <exception>
#include <string>
#include <utility>

namespace thor::emulator {

/// Calls `X(name, number, CUDA's name)` for each result that the emulator gives.
#define THOR_EMULATOR_RESULTS(X)                                     \
  X(Success, 0, CUDA_SUCCESS)                                        \
  X(InvalidValue, 1, CUDA_ERROR_INVALID_VALUE)                       \
  X(OutOfMemory, 2, CUDA_ERROR_OUT_OF_MEMORY)                        \
  X(NotInitialized, 3, CUDA_ERROR_NOT_INITIALIZED)                   \
  X(NoDevice, 100, CUDA_ERROR_NO_DEVICE)                             \
  X(InvalidDevice, 101, CUDA_ERROR_INVALID_DEVICE)                   \
  X(InvalidImage, 200, CUDA_ERROR_INVALID_IMAGE)                     \
  X(InvalidContext, 201, CUDA_ERROR_INVALID_CONTEXT)                 \
  X(NoBinaryForGpu, 209, CUDA_ERROR_NO_BINARY_FOR_GPU)               \
  X(InvalidPtx, 218, CUDA_ERROR_INVALID_PTX)                         \
  X(UnsupportedPtxVersion, 222, CUDA_ERROR_UNSUPPORTED_PTX_VERSION)  \
  X(InvalidHandle, 400, CUDA_ERROR_INVALID_HANDLE)                   \
  X(IllegalState, 401, CUDA_ERROR_ILLEGAL_STATE)                     \
  X(NotFound, 500, CUDA_ERROR_NOT_FOUND)                             \
  X(NotReady, 600, CUDA_ERROR_NOT_READY)                             \
  X(IllegalAddress, 700, CUDA_ERROR_ILLEGAL_ADDRESS)                 \
  X(LaunchOutOfResources, 701, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)   \
  X(LaunchTimeout, 702, CUDA_ERROR_LAUNCH_TIMEOUT)                   \
  X(PeerAlreadyEnabled, 704, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) \
  X(MisalignedAddress, 716, CUDA_ERROR_MISALIGNED_ADDRESS)           \
  X(LaunchFailed, 719, CUDA_ERROR_LAUNCH_FAILED)                     \
  X(NotPermitted, 800, CUDA_ERROR_NOT_PERMITTED)                     \
  X(NotSupported, 801, CUDA_ERROR_NOT_SUPPORTED)                     \
  X(CaptureUnsupported, 900, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)  \
  X(CaptureInvalidated, 901, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)  \
  X(CaptureMerge, 902, CUDA_ERROR_STREAM_CAPTURE_MERGE)              \
  X(CaptureUnmatched, 903, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)      \
  X(CaptureUnjoined, 904, CUDA_ERROR_STREAM_CAPTURE_UNJOINED)        \
  X(CaptureIsolation, 905, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)      \
  X(CaptureImplicit, 906, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)        \
  X(CapturedEvent, 907, CUDA_ERROR_CAPTURED_EVENT)                   \
  X(CaptureWrongThread, 908, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD) \
  X(GraphUpdateFailure, 910, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)

enum class Result : int {
#define THOR_ENUMERATE(name, number, symbol) name = (number),
  THOR_EMULATOR_RESULTS(THOR_ENUMERATE)
#undef THOR_ENUMERATE
};

struct Failure : std::exception {
  Failure(Result result, std::string fault) : result(result), fault(std::move(fault)) {}
  const char* what() const noexcept override { return fault.c_str(); }

  Result result;
  std::string fault;  ///< Empty unless the program under test is to blame.
};

[[gnu::format(printf, 1, 2)]] std::string text(const char* format, ...);

/// For what a correct program may meet, such as a lack of memory.
[[noreturn]] void decline(Result result);
/// For a bug in the program under test. It is printed, and fails the process unless a test claims it.
[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void fail(Result result, const char* format, ...);

}  // namespace thor::emulator
