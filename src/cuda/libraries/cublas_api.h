#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/stream_handle.h"

// The part of cuBLASLt that Thor uses, the same in CUDA 12 and 13. A test compares it with NVIDIA's header.

namespace thor::cuda::cublas {

enum class Status : int { Success = 0 };
using Handle = struct CublasState*;
using Operation = struct OperationState*;
using Layout = struct LayoutState*;
using Preference = struct PreferenceState*;

enum class DataType : int { Float = 0, Double = 1, Half = 2, BFloat16 = 14 };
enum class ComputeType : int { Float = 68, Double = 70, TensorFloat = 77 };
enum class Transpose : int32_t { No = 0, Yes = 1 };
enum class SplitSums : uint32_t { InComputeType = 2 };

enum class OperationAttribute : int { TransposeA = 3, TransposeB = 4 };
enum class LayoutAttribute : int { BatchCount = 5, BatchStride = 6 };
enum class PreferenceAttribute : int {
  WorkspaceBytes = 1,
  SplitSums = 3,
  AlignmentA = 5,
  AlignmentB = 6,
  AlignmentC = 7,
  AlignmentD = 8,
};

struct Algorithm {
  std::array<uint64_t, 8> opaque;
};

struct Suggestion {
  Algorithm algorithm;
  size_t workspace_bytes;
  Status status;
  float waves;
  std::array<int, 4> reserved;
};

/// Calls `X(member, symbol, type)` for each entry point.
#define THOR_CUBLAS_FUNCTIONS(X)                                                                                       \
  X(version, cublasLtGetVersion, size_t())                                                                             \
  X(cuda_version, cublasLtGetCudartVersion, size_t())                                                                  \
  X(describe, cublasLtGetStatusString, const char*(Status))                                                            \
  X(create, cublasLtCreate, Status(Handle*))                                                                           \
  X(create_operation, cublasLtMatmulDescCreate, Status(Operation*, ComputeType, DataType))                             \
  X(set_operation, cublasLtMatmulDescSetAttribute, Status(Operation, OperationAttribute, const void*, size_t))         \
  X(destroy_operation, cublasLtMatmulDescDestroy, Status(Operation))                                                   \
  X(create_layout, cublasLtMatrixLayoutCreate, Status(Layout*, DataType, uint64_t, uint64_t, int64_t))                 \
  X(set_layout, cublasLtMatrixLayoutSetAttribute, Status(Layout, LayoutAttribute, const void*, size_t))                \
  X(destroy_layout, cublasLtMatrixLayoutDestroy, Status(Layout))                                                       \
  X(create_preference, cublasLtMatmulPreferenceCreate, Status(Preference*))                                            \
  X(set_preference, cublasLtMatmulPreferenceSetAttribute,                                                              \
    Status(Preference, PreferenceAttribute, const void*, size_t))                                                      \
  X(destroy_preference, cublasLtMatmulPreferenceDestroy, Status(Preference))                                           \
  X(suggest, cublasLtMatmulAlgoGetHeuristic,                                                                           \
    Status(Handle, Operation, Layout, Layout, Layout, Layout, Preference, int, Suggestion*, int*))                     \
  X(multiply, cublasLtMatmul,                                                                                          \
    Status(Handle, Operation, const void*, const void*, Layout, const void*, Layout, const void*, const void*, Layout, \
           void*, Layout, const Algorithm*, void*, size_t, StreamHandle))

}  // namespace thor::cuda::cublas
