#pragma once

#include <cstddef>
#include <memory>

#include "cuda/runtime/submission.h"

namespace thor::cuda {

/// Copies ordinary host memory to a new buffer, and has finished with `host` when it returns. Up to 16 MiB pass through
/// pinned memory, so that it need not wait for the stream.
std::shared_ptr<Buffer> upload(Submission& work, const void* host, size_t bytes);

/// Queues a copy to a new buffer. `host` must stay as it is until that is done.
std::shared_ptr<Buffer> queue_upload(Submission& work, const void* host, size_t bytes);
/// Likewise, to memory that the caller has.
void queue_upload_to(Submission& work, void* target, const void* host, size_t bytes);
/// `host` is ready once the stream is.
void queue_download(Submission& work, void* host, const void* source, size_t bytes);
/// Copies to a new buffer from the memory of `holder`, which may be another GPU.
std::shared_ptr<Buffer> queue_copy(Submission& work, Gpu& holder, const void* source, size_t bytes);

/// Throws `DeviceError` during a capture: a replay would not see what the host's memory holds by then.
void require_host_access(const Submission& work);

}  // namespace thor::cuda
