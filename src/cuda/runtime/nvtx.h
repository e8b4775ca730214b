#pragma once

// Ranges for NVIDIA's profilers. NVTX has no library to link: a profiler names one of its own in the environment, and
// that fills in a table of functions which the program hands it.

namespace thor::cuda {

/// Whether such a profiler started this process.
bool has_nvtx_profiler();

/// Names its lifetime on this thread's timeline. With no profiler it costs a test of a pointer.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  ~NvtxRange();
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

}  // namespace thor::cuda
