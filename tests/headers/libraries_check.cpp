// Compiles only if Thor's declarations of cuDNN and cuBLASLt agree with NVIDIA's headers.

#include <cublasLt.h>
#include <cudnn.h>

#include <cstddef>

#include "../python/support/same_abi.h"
#include "cuda/libraries/cublas_api.h"
#include "cuda/libraries/cudnn_api.h"

namespace thor::cuda {

SAME_ABI(StreamHandle, cudaStream_t);
SAME_ABI(cudnn::Status, cudnnStatus_t);
SAME_ABI(cudnn::Handle, cudnnHandle_t);
SAME_ABI(cudnn::Kind, cudnnBackendDescriptorType_t);
SAME_ABI(cudnn::Attribute, cudnnBackendAttributeName_t);
SAME_ABI(cudnn::Type, cudnnBackendAttributeType_t);
SAME_ABI(cudnn::DataType, cudnnDataType_t);
SAME_ABI(cudnn::Mode, cudnnConvolutionMode_t);
SAME_ABI(cudnn::Heuristic, cudnnBackendHeurMode_t);
SAME_ABI(cudnn::Note, cudnnBackendNumericalNote_t);
SAME_ABI(cublas::Status, cublasStatus_t);
SAME_ABI(cublas::Handle, cublasLtHandle_t);
SAME_ABI(cublas::Operation, cublasLtMatmulDesc_t);
SAME_ABI(cublas::Layout, cublasLtMatrixLayout_t);
SAME_ABI(cublas::Preference, cublasLtMatmulPreference_t);
SAME_ABI(cublas::DataType, cudaDataType);
SAME_ABI(cublas::ComputeType, cublasComputeType_t);
SAME_ABI(cublas::OperationAttribute, cublasLtMatmulDescAttributes_t);
SAME_ABI(cublas::LayoutAttribute, cublasLtMatrixLayoutAttribute_t);
SAME_ABI(cublas::PreferenceAttribute, cublasLtMatmulPreferenceAttributes_t);
SAME_ABI(cublas::Algorithm, cublasLtMatmulAlgo_t);
SAME_ABI(cublas::Suggestion, cublasLtMatmulHeuristicResult_t);

namespace cudnn {
THOR_CUDNN_FUNCTIONS(CHECK_FUNCTION)
}
namespace cublas {
THOR_CUBLAS_FUNCTIONS(CHECK_FUNCTION)
}

static_assert(offsetof(cublas::Suggestion, algorithm) == offsetof(cublasLtMatmulHeuristicResult_t, algo));

SAME_VALUE(cudnn::Status::Success, CUDNN_STATUS_SUCCESS);
SAME_VALUE(cudnn::DataType::Float, CUDNN_DATA_FLOAT);
SAME_VALUE(cudnn::DataType::Double, CUDNN_DATA_DOUBLE);
SAME_VALUE(cudnn::DataType::Half, CUDNN_DATA_HALF);
SAME_VALUE(cudnn::DataType::BFloat16, CUDNN_DATA_BFLOAT16);
SAME_VALUE(cudnn::Mode::CrossCorrelation, CUDNN_CROSS_CORRELATION);
SAME_VALUE(cudnn::Heuristic::Fallback, CUDNN_HEUR_MODE_FALLBACK);
SAME_VALUE(cudnn::Heuristic::Quick, CUDNN_HEUR_MODE_A);
SAME_VALUE(cudnn::Note::TensorCore, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
SAME_VALUE(cudnn::Note::NarrowsInputs, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
SAME_VALUE(cudnn::Note::NarrowsSums, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
SAME_VALUE(cudnn::Note::Fft, CUDNN_NUMERICAL_NOTE_FFT);
SAME_VALUE(cudnn::Note::Nondeterministic, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
SAME_VALUE(cudnn::Note::Winograd, CUDNN_NUMERICAL_NOTE_WINOGRAD);
SAME_VALUE(cudnn::Note::Count, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
SAME_VALUE(cudnn::Kind::Convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
SAME_VALUE(cudnn::Kind::Engine, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
SAME_VALUE(cudnn::Kind::Configuration, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
SAME_VALUE(cudnn::Kind::Heuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
SAME_VALUE(cudnn::Kind::Plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
SAME_VALUE(cudnn::Kind::Operation, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
SAME_VALUE(cudnn::Kind::Graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
SAME_VALUE(cudnn::Kind::Pointers, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
SAME_VALUE(cudnn::Kind::Tensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
SAME_VALUE(cudnn::Attribute::ConvolutionComputeType, CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
SAME_VALUE(cudnn::Attribute::ConvolutionMode, CUDNN_ATTR_CONVOLUTION_CONV_MODE);
SAME_VALUE(cudnn::Attribute::ConvolutionDilations, CUDNN_ATTR_CONVOLUTION_DILATIONS);
SAME_VALUE(cudnn::Attribute::ConvolutionStrides, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
SAME_VALUE(cudnn::Attribute::ConvolutionAfter, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
SAME_VALUE(cudnn::Attribute::ConvolutionBefore, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
SAME_VALUE(cudnn::Attribute::ConvolutionRank, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
SAME_VALUE(cudnn::Attribute::HeuristicsMode, CUDNN_ATTR_ENGINEHEUR_MODE);
SAME_VALUE(cudnn::Attribute::HeuristicsGraph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
SAME_VALUE(cudnn::Attribute::HeuristicsResults, CUDNN_ATTR_ENGINEHEUR_RESULTS);
SAME_VALUE(cudnn::Attribute::ConfigurationEngine, CUDNN_ATTR_ENGINECFG_ENGINE);
SAME_VALUE(cudnn::Attribute::PlanHandle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
SAME_VALUE(cudnn::Attribute::PlanConfiguration, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
SAME_VALUE(cudnn::Attribute::PlanWorkspaceBytes, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
SAME_VALUE(cudnn::Attribute::OperationAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
SAME_VALUE(cudnn::Attribute::OperationBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
SAME_VALUE(cudnn::Attribute::OperationConvolution, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
SAME_VALUE(cudnn::Attribute::OperationWeight, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W);
SAME_VALUE(cudnn::Attribute::OperationInput, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
SAME_VALUE(cudnn::Attribute::OperationResult, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
SAME_VALUE(cudnn::Attribute::GraphHandle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
SAME_VALUE(cudnn::Attribute::GraphOperations, CUDNN_ATTR_OPERATIONGRAPH_OPS);
SAME_VALUE(cudnn::Attribute::TensorAlignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
SAME_VALUE(cudnn::Attribute::TensorDataType, CUDNN_ATTR_TENSOR_DATA_TYPE);
SAME_VALUE(cudnn::Attribute::TensorShape, CUDNN_ATTR_TENSOR_DIMENSIONS);
SAME_VALUE(cudnn::Attribute::TensorStrides, CUDNN_ATTR_TENSOR_STRIDES);
SAME_VALUE(cudnn::Attribute::TensorId, CUDNN_ATTR_TENSOR_UNIQUE_ID);
SAME_VALUE(cudnn::Attribute::PointersIds, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
SAME_VALUE(cudnn::Attribute::PointersData, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
SAME_VALUE(cudnn::Attribute::PointersWorkspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
SAME_VALUE(cudnn::Attribute::EngineNotes, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE);
SAME_VALUE(cudnn::Type::Handle, CUDNN_TYPE_HANDLE);
SAME_VALUE(cudnn::Type::DataType, CUDNN_TYPE_DATA_TYPE);
SAME_VALUE(cudnn::Type::Int64, CUDNN_TYPE_INT64);
SAME_VALUE(cudnn::Type::Float, CUDNN_TYPE_FLOAT);
SAME_VALUE(cudnn::Type::Double, CUDNN_TYPE_DOUBLE);
SAME_VALUE(cudnn::Type::Pointer, CUDNN_TYPE_VOID_PTR);
SAME_VALUE(cudnn::Type::Mode, CUDNN_TYPE_CONVOLUTION_MODE);
SAME_VALUE(cudnn::Type::Heuristic, CUDNN_TYPE_HEUR_MODE);
SAME_VALUE(cudnn::Type::Note, CUDNN_TYPE_NUMERICAL_NOTE);
SAME_VALUE(cudnn::Type::Descriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR);

SAME_VALUE(cublas::Status::Success, CUBLAS_STATUS_SUCCESS);
SAME_VALUE(cublas::DataType::Float, CUDA_R_32F);
SAME_VALUE(cublas::DataType::Double, CUDA_R_64F);
SAME_VALUE(cublas::DataType::Half, CUDA_R_16F);
SAME_VALUE(cublas::DataType::BFloat16, CUDA_R_16BF);
SAME_VALUE(cublas::ComputeType::Float, CUBLAS_COMPUTE_32F);
SAME_VALUE(cublas::ComputeType::Double, CUBLAS_COMPUTE_64F);
SAME_VALUE(cublas::ComputeType::TensorFloat, CUBLAS_COMPUTE_32F_FAST_TF32);
SAME_VALUE(cublas::Transpose::No, CUBLAS_OP_N);
SAME_VALUE(cublas::Transpose::Yes, CUBLAS_OP_T);
SAME_VALUE(cublas::SplitSums::InComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
SAME_VALUE(cublas::OperationAttribute::TransposeA, CUBLASLT_MATMUL_DESC_TRANSA);
SAME_VALUE(cublas::OperationAttribute::TransposeB, CUBLASLT_MATMUL_DESC_TRANSB);
SAME_VALUE(cublas::LayoutAttribute::BatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
SAME_VALUE(cublas::LayoutAttribute::BatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
SAME_VALUE(cublas::PreferenceAttribute::WorkspaceBytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
SAME_VALUE(cublas::PreferenceAttribute::SplitSums, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
SAME_VALUE(cublas::PreferenceAttribute::AlignmentA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
SAME_VALUE(cublas::PreferenceAttribute::AlignmentB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
SAME_VALUE(cublas::PreferenceAttribute::AlignmentC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
SAME_VALUE(cublas::PreferenceAttribute::AlignmentD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);

}  // namespace thor::cuda
