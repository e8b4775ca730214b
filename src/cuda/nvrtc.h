#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cuda/binary.h"

namespace thor::cuda {

/// What the assembler says that a kernel needs.
struct Resources {
  int registers = 0;
  int spill_bytes = 0;  ///< Registers saved to memory because there were too few.
  int stack_bytes = 0;  ///< Local memory, spills included.
  int shared_bytes = 0;
};

struct Compilation {
  Binary binary;
  Resources resources;
};

enum class Product : uint8_t { CubinAndPtx, Ptx };

/// Compiles CUDA C++ for compute capability `sm`. For a GPU newer than NVRTC it compiles for the newest that NVRTC
/// knows, whose PTX the driver can finish. Needs no driver.
Compilation compile_with_nvrtc(std::string_view source, int sm, Product product = Product::CubinAndPtx);

/// Identifies the NVRTC in use and its options, by the library's file if that can be found, so as not to load it.
std::string nvrtc_identity();

}  // namespace thor::cuda
