#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cuda/device.h"

namespace thor::cuda {

class Event;

/// The CUDA graph into which a caller is capturing a stream's work.
struct Capture {
  uint64_t id = 0;  ///< Zero if the work really runs.
  GraphHandle graph = nullptr;
};

/// Names a stream, and does not own it.
struct Stream {
  Gpu* gpu = nullptr;
  StreamHandle handle = nullptr;
  /// A new stream may get the handle of one that was destroyed with work still queued. This tells the two apart.
  uint64_t serial = 0;

  /// The legacy default stream, which is also PyTorch's and CuPy's default.
  static Stream default_of(Gpu& gpu) { return {&gpu, reinterpret_cast<StreamHandle>(kLegacyStream)}; }
  /// The per-thread default stream becomes the legacy one, which is ordered with it and is the same in every thread.
  static Stream from_handle(Gpu& gpu, uintptr_t handle);

  /// The same stream, but never assumed to be one that was seen before.
  Stream distinct() const;

  bool is_default() const { return *this == default_of(*gpu); }
  Capture capture() const;
  /// Whether this is the default stream, and one that blocks on it is being captured. Any use of it would spoil that
  /// capture, whose replays on that stream follow its work anyway.
  bool is_shut_out() const;
  /// Holds back later work until `event`. `capture_id` is this stream's.
  void wait(const Event& event, uint64_t capture_id) const;
  /// Blocks this thread. Throws `DeviceError` during a capture, and leaves the capture intact.
  void synchronize() const;

  bool operator==(const Stream&) const = default;
};

/// A stream that runs beside the default one, and is destroyed once this is and its work is done.
class OwnedStream {
 public:
  explicit OwnedStream(Gpu& gpu);
  ~OwnedStream();
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;

  Stream get() const { return stream_; }

 private:
  Stream stream_;
};

/// A thread chooses streams by nesting these two.
void push_stream(Stream stream);
void pop_stream();
/// The innermost that this thread has chosen on `gpu`.
std::optional<Stream> chosen_stream(Gpu& gpu);
inline Stream current_stream(Gpu& gpu) { return chosen_stream(gpu).value_or(Stream::default_of(gpu)); }

/// The driver's events, kept for reuse, so that dropping an `Event` calls no driver.
class EventPool {
 public:
  EventHandle take(const ContextScope& api, bool timing);
  void give_back(EventHandle event, bool timing) noexcept;

 private:
  std::mutex mutex_;
  std::array<std::vector<EventHandle>, 2> idle_;  ///< Without timing, and with.
};

/// The end of the work that a stream held when this was made. It may outlive the stream.
class Event {
 public:
  Event(Stream stream, uint64_t capture_id, bool timing = false);
  ~Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  Gpu& gpu() const { return gpu_; }
  EventHandle handle() const { return handle_; }
  uint64_t capture_id() const { return capture_id_; }
  /// For two on one stream: whether this one covers all the work that `other`'s thread had queued.
  bool is_after(const Event& other) const { return serial_ > other.serial_; }

  bool is_done() const;
  void synchronize() const;
  /// Both have timing, and are done.
  float milliseconds_until(const Event& end) const;

 private:
  Gpu& gpu_;
  uint64_t capture_id_;
  uint64_t serial_;
  bool timing_;
  EventHandle handle_ = nullptr;
};

}  // namespace thor::cuda
