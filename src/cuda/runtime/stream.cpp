#include "cuda/runtime/stream.h"

#include <algorithm>
#include <atomic>

#include "support/error.h"

namespace thor::cuda {
namespace {

thread_local std::vector<Stream> chosen;
std::atomic<uint64_t> serials{0};

void refuse_if_captured(uint64_t capture_id) {
  if (capture_id == 0) return;
  throw DeviceError("cuda",
                    "cannot wait for work that is being captured in a CUDA graph, since it has not run. Keep values on "
                    "the GPU during the capture, and read them after a replay.");
}

}  // namespace

Stream Stream::from_handle(Gpu& gpu, uintptr_t handle) {
  return handle <= kPerThreadStream ? default_of(gpu) : Stream{&gpu, reinterpret_cast<StreamHandle>(handle)};
}

Stream Stream::distinct() const { return is_default() ? *this : Stream{gpu, handle, ++serials}; }

Capture Stream::capture() const {
  if (is_default()) return {};  // It cannot be captured.
  const ContextScope api = gpu->enter();
  CaptureStatus status = CaptureStatus::None;
  Capture capture;
  api->check(api->capture_info(handle, &status, &capture.id, &capture.graph, nullptr, nullptr), "using a stream");
  return status == CaptureStatus::None ? Capture{} : capture;
}

bool Stream::is_shut_out() const {
  if (!is_default()) return false;
  const ContextScope api = gpu->enter();
  CaptureStatus status = CaptureStatus::None;
  return api->capture_info(handle, &status, nullptr, nullptr, nullptr, nullptr) == Result::CaptureImplicit;
}

void Stream::wait(const Event& event, uint64_t capture_id) const {
  // A graph cannot depend on work outside it, so that work finishes now.
  if (capture_id != 0 && event.capture_id() == 0) return event.synchronize();
  const ContextScope api = gpu->enter();
  api->check(api->wait_for_event(handle, event.handle(), 0), "ordering two streams");
}

void Stream::synchronize() const {
  const ContextScope api = gpu->enter();
  refuse_if_captured(capture().id);
  const BesideCapture beside;
  api->check(api->synchronize_stream(handle), "waiting for the GPU");
}

OwnedStream::OwnedStream(Gpu& gpu) : stream_{.gpu = &gpu, .serial = ++serials} {
  const ContextScope api = gpu.enter();
  api->check(api->create_stream(&stream_.handle, kStreamNonBlocking), "creating a stream");
}

OwnedStream::~OwnedStream() {
  try {
    const ContextScope api = stream_.gpu->enter();
    const BesideCapture beside;
    api->destroy_stream(stream_.handle);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): after a fork or at exit, there is nothing to destroy.
  }
}

void push_stream(Stream stream) { chosen.push_back(stream); }

void pop_stream() {
  if (chosen.empty()) throw ValueError("Stream", "a `with` block must end on the thread where it began.");
  chosen.pop_back();
}

std::optional<Stream> chosen_stream(Gpu& gpu) {
  const auto found = std::ranges::find(chosen.rbegin(), chosen.rend(), &gpu, &Stream::gpu);
  return found == chosen.rend() ? std::nullopt : std::optional(*found);
}

EventHandle EventPool::take(const ContextScope& api, bool timing) {
  const std::lock_guard lock(mutex_);
  std::vector<EventHandle>& idle = idle_[timing];
  EventHandle event = nullptr;
  if (idle.empty()) {
    api->check(api->create_event(&event, timing ? 0 : kEventDisableTiming), "creating an event");
  } else {
    event = idle.back();
    idle.pop_back();
  }
  return event;
}

void EventPool::give_back(EventHandle event, bool timing) noexcept {
  if (is_forked()) return;
  const std::lock_guard lock(mutex_);
  idle_[timing].push_back(event);
}

Event::Event(Stream stream, uint64_t capture_id, bool timing)
    : gpu_(*stream.gpu), capture_id_(capture_id), serial_(++serials), timing_(timing) {
  const ContextScope api = gpu_.enter();
  handle_ = gpu_.events().take(api, timing_);
  const Result result = api->record_event(handle_, stream.handle);
  if (result != Result::Success) gpu_.events().give_back(handle_, timing_);
  api->check(result, "recording an event");
}

Event::~Event() { gpu_.events().give_back(handle_, timing_); }

bool Event::is_done() const {
  refuse_if_captured(capture_id_);
  const ContextScope api = gpu_.enter();
  const BesideCapture beside;
  const Result result = api->query_event(handle_);
  if (result != Result::NotReady) api->check(result, "waiting for the GPU");
  return result == Result::Success;
}

void Event::synchronize() const {
  refuse_if_captured(capture_id_);
  const ContextScope api = gpu_.enter();
  const BesideCapture beside;
  api->check(api->synchronize_event(handle_), "waiting for the GPU");
}

float Event::milliseconds_until(const Event& end) const {
  const ContextScope api = gpu_.enter();
  float milliseconds = 0;
  api->check(api->elapsed_time(&milliseconds, handle_, end.handle_), "timing two events");
  return milliseconds;
}

}  // namespace thor::cuda
