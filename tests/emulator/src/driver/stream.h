#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "driver/state.h"

// Nothing that is queued runs until the host waits for it, and then only that and what it depends on, the newest first.
// So work that lacks a dependency runs too early, and gives a wrong answer.

namespace thor::emulator {

using Action = std::function<void()>;
struct Capture;

struct Operation {
  enum class State : uint8_t { Queued, Running, Done };

  Device* device = nullptr;
  Action action;
  std::vector<std::shared_ptr<Operation>> dependencies;
  State state = State::Queued;
  uint64_t sequence = 0;
  uint32_t backlog = 0;  ///< The length of the longest chain of queued operations that ends here.
  int queries = 0;
};
using OperationPointer = std::shared_ptr<Operation>;

struct Stream {
  Device* device = nullptr;
  bool is_legacy = false;
  bool is_blocking = true;
  OperationPointer last;
  std::shared_ptr<Capture> capture;
  std::vector<size_t> captured_last;  ///< The nodes on which the next captured one depends.
};

Registry<Stream>& streams();
std::shared_ptr<Stream> create_stream(Device& device, bool is_blocking);
/// Also knows the handles of the default streams.
std::shared_ptr<Stream> stream_named(Handle handle);
/// The same, for work that must belong to the current context.
std::shared_ptr<Stream> current_context_stream(Handle handle);

/// Queues the action, or adds it to the graph that the stream is capturing, in which case it returns null.
OperationPointer submit(Stream& stream, Action action, const OperationPointer& after = nullptr);
void complete(const OperationPointer& operation);
/// Says no a few times, and then runs the work, so that a loop that polls ends.
bool query(const OperationPointer& operation);
void synchronize(Stream& stream);
void synchronize(Device& device);

// Each of these spoils the captures that it finds, and fails.
void forbid_while_capturing(const Stream& stream);
void forbid_while_device_captures(const Device& device);
/// For calls such as `cuMemAlloc`, which only the relaxed mode allows.
void forbid_unless_capture_is_relaxed();
void forbid_legacy_stream_during_capture(const Stream& stream);

std::vector<std::shared_ptr<Stream>> all_streams();

}  // namespace thor::emulator
