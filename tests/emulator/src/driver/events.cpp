#include <ctime>

#include "driver/graph.h"
#include "driver/stream.h"

namespace thor::emulator {
namespace {

constexpr unsigned kDisableTiming = 2;

struct Event {
  Device* device = nullptr;
  bool is_timed = true;
  OperationPointer operation;
  std::shared_ptr<double> milliseconds;
  std::shared_ptr<Capture> capture;  ///< Set when it was last recorded in one.
  std::vector<size_t> captured_nodes;
};

Registry<Event>& events() {
  static auto& registry = *new Registry<Event>("event");
  return registry;
}

double now_in_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

/// What the host would wait for.
OperationPointer recorded_work(const Event& event) {
  if (event.capture) spoil(*event.capture, Result::CapturedEvent, "the event was last recorded during a capture");
  forbid_unless_capture_is_relaxed();
  return event.operation;
}

}  // namespace

THOR_EXPORT Result cuEventCreate(Handle* event, unsigned flags) {
  return call(__func__, [&] {
    *event = events().add(std::make_shared<Event>(Event{&current_device(), !(flags & kDisableTiming)}));
  });
}

THOR_EXPORT Result cuEventDestroy_v2(Handle event) {
  return call(__func__, Needs::Initialization, [&] { events().remove(event); });
}

THOR_EXPORT Result cuEventRecord(Handle event_handle, Handle stream_handle) {
  return call(__func__, [&] {
    const std::shared_ptr<Event> event = events()[event_handle];
    const std::shared_ptr<Stream> stream = stream_named(stream_handle);
    if (event->device != stream->device)
      fail(Result::InvalidHandle, "the event and the stream are of different contexts");
    event->capture = stream->capture;
    event->captured_nodes = stream->captured_last;
    if (stream->capture) return;
    event->milliseconds = std::make_shared<double>();
    event->operation = submit(*stream, [time = event->milliseconds] { *time = now_in_milliseconds(); });
  });
}

THOR_EXPORT Result cuEventQuery(Handle handle) {
  return call(__func__, [&] {
    const std::shared_ptr<Event> event = events()[handle];
    if (!query(recorded_work(*event))) decline(Result::NotReady);
    event->device->check_health();
  });
}

THOR_EXPORT Result cuEventSynchronize(Handle handle) {
  return call(__func__, [&] {
    const std::shared_ptr<Event> event = events()[handle];
    complete(recorded_work(*event));
    event->device->check_health();
  });
}

THOR_EXPORT Result cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return call(__func__, [&] {
    for (const Handle handle : {start, end}) {
      const std::shared_ptr<Event> event = events()[handle];
      if (!event->is_timed || !recorded_work(*event)) decline(Result::InvalidHandle);
      if (event->operation->state != Operation::State::Done) decline(Result::NotReady);
    }
    give(milliseconds, *events()[end]->milliseconds - *events()[start]->milliseconds);
  });
}

THOR_EXPORT Result cuStreamWaitEvent(Handle stream_handle, Handle event_handle, unsigned flags) {
  return call(__func__, [&] {
    const std::shared_ptr<Event> event = events()[event_handle];
    const std::shared_ptr<Stream> stream = stream_named(stream_handle);
    if (flags != 0) fail(Result::NotSupported, "the emulator has no external event nodes");
    if (event->capture) return join_capture(*stream, event->capture, event->captured_nodes);
    if (!event->operation) return;
    if (stream->capture) spoil(*stream->capture, Result::CaptureIsolation, "a capture waits for work outside it");
    submit(*stream, nullptr, event->operation);
  });
}

}  // namespace thor::emulator
