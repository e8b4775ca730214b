#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/stream_handle.h"

// The part of cuDNN 9's graph interface that Thor uses. A test compares it with NVIDIA's header.

namespace thor::cuda::cudnn {

enum class Status : int { Success = 0 };
using Handle = struct CudnnState*;

enum class DataType : int { Float = 0, Double = 1, Half = 2, BFloat16 = 9 };
enum class Mode : int { CrossCorrelation = 1 };
enum class Heuristic : int { Fallback = 2, Quick = 3 };

/// What an engine does to the numbers.
enum class Note : int {
  TensorCore = 0,
  NarrowsInputs = 1,
  NarrowsSums = 2,
  Fft = 3,
  Nondeterministic = 4,
  Winograd = 5,
  Count = 10,
};

/// Of a descriptor.
enum class Kind : int {
  Convolution = 1,
  Engine = 2,
  Configuration = 3,
  Heuristics = 4,
  Plan = 5,
  Operation = 10,
  Graph = 15,
  Pointers = 16,
  Tensor = 17,
};

enum class Attribute : int {
  ConvolutionComputeType = 100,
  ConvolutionMode = 101,
  ConvolutionDilations = 102,
  ConvolutionStrides = 103,
  ConvolutionAfter = 104,
  ConvolutionBefore = 105,
  ConvolutionRank = 106,
  HeuristicsMode = 200,
  HeuristicsGraph = 201,
  HeuristicsResults = 202,
  ConfigurationEngine = 300,
  PlanHandle = 400,
  PlanConfiguration = 401,
  PlanWorkspaceBytes = 402,
  OperationAlpha = 700,
  OperationBeta = 701,
  OperationConvolution = 702,
  OperationWeight = 703,
  OperationInput = 704,
  OperationResult = 705,
  GraphHandle = 800,
  GraphOperations = 801,
  TensorAlignment = 900,
  TensorDataType = 901,
  TensorShape = 902,
  TensorStrides = 903,
  TensorId = 906,
  PointersIds = 1000,
  PointersData = 1001,
  PointersWorkspace = 1003,
  EngineNotes = 1303,
};

/// Of an attribute's elements.
enum class Type : int {
  Handle = 0,
  DataType = 1,
  Int64 = 3,
  Float = 4,
  Double = 5,
  Pointer = 6,
  Mode = 7,
  Heuristic = 8,
  Note = 11,
  Descriptor = 15,
};

/// Calls `X(member, symbol, type)` for each entry point.
#define THOR_CUDNN_FUNCTIONS(X)                                                              \
  X(version, cudnnGetVersion, size_t())                                                      \
  X(cuda_version, cudnnGetCudartVersion, size_t())                                           \
  X(describe, cudnnGetErrorString, const char*(Status))                                      \
  X(create, cudnnCreate, Status(Handle*))                                                    \
  X(set_stream, cudnnSetStream, Status(Handle, StreamHandle))                                \
  X(create_descriptor, cudnnBackendCreateDescriptor, Status(Kind, void**))                   \
  X(destroy_descriptor, cudnnBackendDestroyDescriptor, Status(void*))                        \
  X(set, cudnnBackendSetAttribute, Status(void*, Attribute, Type, int64_t, const void*))     \
  X(get, cudnnBackendGetAttribute, Status(void*, Attribute, Type, int64_t, int64_t*, void*)) \
  X(finalize, cudnnBackendFinalize, Status(void*))                                           \
  X(execute, cudnnBackendExecute, Status(Handle, void*, void*))

}  // namespace thor::cuda::cudnn
