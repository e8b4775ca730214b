#pragma once

#include <stdint.h>

// What a backend library gives the host: constant data behind one C function. Any change to these structures takes a
// new ABI version, and must leave the first two members of `ThorBackend` as they are.

#define THOR_BACKEND_ABI 1

extern "C" {

/// One kernel, as a module of its own.
struct ThorImage {
  const char* kernel;  ///< The template and its arguments, with no spaces: `Scan<f32,f32>`.
  const char* bytes;   ///< The cubin, then the PTX.
  uint32_t cubin_size;
  uint32_t ptx_size;
  uint32_t checksum;  ///< Adler-32 of `bytes`.
};

/// A file that kernels may include.
struct ThorHeader {
  const char* name;
  const char* text;
};

struct ThorBackend {
  uint32_t abi;
  const char* version;
  const char* common_digest;  ///< Of the headers in kernels/common, which fix each kernel's arguments and `Tuning`.
  int32_t sm;
  const void* tuning;  ///< A `thor::Tuning`.
  const ThorImage* images;
  uint32_t image_count;
  const ThorHeader* headers;  ///< Those of the architecture's own folder.
  uint32_t header_count;
};

const ThorBackend* thor_backend(void);

}  // extern "C"
