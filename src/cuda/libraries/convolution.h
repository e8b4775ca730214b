#pragma once

#include "runtime/backend.h"

namespace thor::cuda {

/// Whether cuDNN is installed, and is sure to have an engine for this convolution on compute capability `sm`.
bool suits_cudnn(int sm, const ConvolveAttrs& attrs, const TensorType& input, const TensorType& weight);

/// A call to cuDNN, with a copy by `backend` for each array that is not laid out as cuDNN needs.
Schedule schedule_with_cudnn(const Backend& backend, const ConvolveAttrs& attrs, const StoredArray& input,
                             const StoredArray& weight, const StoredArray& result, const CompileOptions& options);

}  // namespace thor::cuda
