#include "cuda/runtime/copies.h"

#include <cstring>

#include "support/error.h"

namespace thor::cuda {
namespace {

/// Pinning more costs more than the wait that it saves.
constexpr size_t kLargestStagedBytes = size_t{16} << 20;

}  // namespace

std::shared_ptr<Buffer> upload(Submission& work, const void* host, size_t bytes) {
  if (bytes > kLargestStagedBytes) {
    std::shared_ptr<Buffer> buffer = queue_upload(work, host, bytes);
    work.stream().synchronize();
    return buffer;
  }
  if (bytes > 0) host = std::memcpy(work.allocate_pinned(bytes)->data(), host, bytes);
  return queue_upload(work, host, bytes);
}

std::shared_ptr<Buffer> queue_upload(Submission& work, const void* host, size_t bytes) {
  std::shared_ptr<Buffer> buffer = work.allocate(bytes);
  queue_upload_to(work, buffer->data(), host, bytes);
  return buffer;
}

void queue_upload_to(Submission& work, void* target, const void* host, size_t bytes) {
  if (bytes > 0)
    work->check(work->copy_to_device(address_of(target), host, bytes, work.stream().handle), "copying to the GPU");
}

void queue_download(Submission& work, void* host, const void* source, size_t bytes) {
  if (bytes > 0)
    work->check(work->copy_to_host(host, address_of(source), bytes, work.stream().handle), "copying from the GPU");
}

std::shared_ptr<Buffer> queue_copy(Submission& work, Gpu& holder, const void* source, size_t bytes) {
  std::shared_ptr<Buffer> buffer = work.allocate(bytes);
  if (bytes == 0) return buffer;
  Gpu* const gpu = work.stream().gpu;
  StreamHandle stream = work.stream().handle;
  const DeviceAddress to = address_of(buffer->data());
  const DeviceAddress from = address_of(source);
  work->check(gpu == &holder ? work->copy_on_device(to, from, bytes, stream)
                             : work->copy_between_devices(to, gpu->context(), from, holder.context(), bytes, stream),
              "copying on the GPU");
  return buffer;
}

void require_host_access(const Submission& work) {
  if (!work.is_captured()) return;
  throw DeviceError("cuda",
                    "cannot copy between the GPU and ordinary host memory while a CUDA graph is being captured. Move "
                    "inputs to the GPU before the capture, and read results after a replay.");
}

}  // namespace thor::cuda
