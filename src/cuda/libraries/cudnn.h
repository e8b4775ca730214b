#pragma once

#include "runtime/backend.h"

namespace thor::cuda {

/// A convolution as cuDNN takes it: two or three spatial axes, and three dense arrays in one memory order.
struct DenseConvolution {
  struct Array {
    Shape shape;
    Strides strides;
  };

  DType dtype = DType::F32;
  ConvolveAttrs attrs;
  Array input;
  Array weight;
  Array result;
  int64_t workspace_bytes = 0;  ///< The most that cuDNN may use.
  bool fast_math = false;
};

/// Opens it at first use.
bool has_cudnn();

/// The arguments are the input, the weight, the result and the workspace, each aligned to 16 bytes.
Stage cudnn_stage(const DenseConvolution& convolution, std::vector<Argument> arguments);

}  // namespace thor::cuda
