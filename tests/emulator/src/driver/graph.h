#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "driver/stream.h"

namespace thor::emulator {

struct Node {
  Handle handle = 0;
  Action action;
  std::vector<size_t> dependencies;  ///< Earlier nodes.
  Device* kernel_device = nullptr;   ///< Set for a kernel.
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<void>> possessions;  ///< User objects and memory, which its executables share.

  size_t add(Action action, std::vector<size_t> dependencies, Device* kernel_device = nullptr);
};

Registry<Graph>& graphs();

enum class CaptureMode : int { Global, ThreadLocal, Relaxed };

struct Capture {
  Handle graph_handle = 0;
  std::shared_ptr<Graph> graph;
  const Stream* origin = nullptr;
  CaptureMode mode = CaptureMode::Global;
  std::thread::id thread;
  bool spoiled = false;
  bool ended = false;
};

/// Adds a node after the stream's last ones.
Node& capture_node(Stream& stream, Action action);
/// Makes a stream wait for captured nodes, which draws it into their capture.
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture, const std::vector<size_t>& nodes);
[[noreturn]] void spoil(Capture& capture, Result result, const char* why);

/// Runs the destructors of user objects that have lost their last reference. The lock must not be held.
void destroy_released_user_objects();

}  // namespace thor::emulator
