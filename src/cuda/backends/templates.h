#pragma once

#include <span>
#include <string>

struct ThorHeader;

namespace thor::cuda {

/// A template of kernels/common, with its arguments.
struct Instance {
  std::string header;   ///< `scan.cuh`
  std::string kernel;   ///< `Scan<f32, f32>`
  std::string prelude;  ///< Generated code that `kernel` names, such as an epilogue. It follows the header.

  /// How a backend lists it: `kernel` without its spaces.
  std::string key() const;
  /// `thor_Scan_f32_f32`
  std::string entry() const;
  /// One self-contained text for NVRTC. An architecture's `own` headers hide the embedded ones.
  std::string source(std::span<const ThorHeader> own) const;
};

}  // namespace thor::cuda
