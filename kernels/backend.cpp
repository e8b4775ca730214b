// The one source of a backend library. The include path picks the architecture's table and its generated contents.

#include "abi.h"
#include "contents.inc"
#include "table.h"

[[gnu::visibility("default")]] const ThorBackend* thor_backend() {
  static constexpr ThorBackend kBackend = {
      .abi = THOR_BACKEND_ABI,
      .version = THOR_VERSION,
      .common_digest = kCommonDigest,
      .sm = THOR_SM,
      .tuning = &thor::kTuning,
      .images = kImages,
      .image_count = sizeof kImages / sizeof *kImages,
      .headers = kHeaders,
      .header_count = sizeof kHeaders / sizeof *kHeaders,
  };
  return &kBackend;
}
