#include <algorithm>
#include <utility>

#include "driver/graph.h"

namespace thor::emulator {
namespace {

thread_local CaptureMode thread_mode = CaptureMode::Global;

bool all_lead_to(const Graph& graph, const std::vector<size_t>& ends) {
  std::vector<bool> reached(graph.nodes.size());
  for (const size_t node : ends) reached[node] = true;
  for (size_t node = reached.size(); node-- > 0;) {
    if (!reached[node]) return false;
    for (const size_t earlier : graph.nodes[node].dependencies) reached[earlier] = true;
  }
  return true;
}

/// 0 for none, 1 for active and 2 for spoiled.
int capture_status(const Stream& stream) {
  if (stream.is_legacy) {
    for (const std::shared_ptr<Stream>& other : all_streams()) {
      if (other->capture && other->is_blocking && other->device == stream.device) decline(Result::CaptureImplicit);
    }
  }
  return stream.capture ? 1 + stream.capture->spoiled : 0;
}

}  // namespace

void spoil(Capture& capture, Result result, const char* why) {
  capture.spoiled = true;
  fail(result, "%s", why);
}

Node& capture_node(Stream& stream, Action action) {
  if (stream.capture->spoiled) decline(Result::CaptureInvalidated);
  Graph& graph = *stream.capture->graph;
  stream.captured_last = {graph.add(std::move(action), stream.captured_last)};
  return graph.nodes.back();
}

void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture, const std::vector<size_t>& nodes) {
  if (capture->ended) fail(Result::CapturedEvent, "the event was last recorded in a capture that has ended");
  if (stream.is_legacy) spoil(*capture, Result::CaptureImplicit, "the legacy stream cannot join a capture");
  if (stream.capture && stream.capture != capture) spoil(*capture, Result::CaptureMerge, "two captures cannot merge");
  stream.capture = capture;
  stream.captured_last.insert(stream.captured_last.end(), nodes.begin(), nodes.end());
}

void forbid_while_capturing(const Stream& stream) {
  if (stream.capture) spoil(*stream.capture, Result::CaptureUnsupported, "not allowed on a stream that is capturing");
}

void forbid_while_device_captures(const Device& device) {
  for (const std::shared_ptr<Stream>& stream : all_streams()) {
    if (stream->device == &device) forbid_while_capturing(*stream);
  }
}

void forbid_unless_capture_is_relaxed() {
  if (thread_mode == CaptureMode::Relaxed) return;
  for (const std::shared_ptr<Stream>& stream : all_streams()) {
    Capture* capture = stream->capture.get();
    if (!capture || capture->mode == CaptureMode::Relaxed) continue;
    if (capture->thread == std::this_thread::get_id() ||
        (capture->mode == CaptureMode::Global && thread_mode == CaptureMode::Global)) {
      spoil(*capture, Result::CaptureUnsupported, "not allowed during a capture, except in the relaxed mode");
    }
  }
}

void forbid_legacy_stream_during_capture(const Stream& stream) {
  if (!stream.is_legacy) return;
  for (const std::shared_ptr<Stream>& other : all_streams()) {
    if (other->capture && other->is_blocking && other->device == stream.device)
      spoil(*other->capture, Result::CaptureImplicit, "the legacy stream would wait for a stream that is capturing");
  }
}

THOR_EXPORT Result cuStreamBeginCapture_v2(Handle handle, CaptureMode mode) {
  return call(__func__, [&] {
    const std::shared_ptr<Stream> stream = stream_named(handle);
    if (stream->is_legacy) fail(Result::CaptureUnsupported, "the legacy stream cannot be captured");
    if (stream->capture) fail(Result::IllegalState, "the stream is capturing already");
    const auto graph = std::make_shared<Graph>();
    stream->capture =
        std::make_shared<Capture>(Capture{graphs().add(graph), graph, stream.get(), mode, std::this_thread::get_id()});
  });
}

THOR_EXPORT Result cuStreamEndCapture(Handle handle, Handle* graph) {
  return call(__func__, Needs::Initialization, [&] {
    *graph = 0;
    const std::shared_ptr<Stream> origin = stream_named(handle);
    const std::shared_ptr<Capture> capture = origin->capture;
    if (!capture) fail(Result::IllegalState, "the stream is not capturing");
    if (capture->origin != origin.get()) spoil(*capture, Result::CaptureUnmatched, "another stream began the capture");
    if (capture->mode != CaptureMode::Relaxed && capture->thread != std::this_thread::get_id())
      spoil(*capture, Result::CaptureWrongThread, "another thread began the capture");

    const bool joined = all_lead_to(*capture->graph, origin->captured_last);
    for (const std::shared_ptr<Stream>& stream : all_streams()) {
      if (stream->capture != capture) continue;
      stream->capture = nullptr;
      stream->captured_last.clear();
    }
    capture->ended = true;
    capture->graph = nullptr;
    if (capture->spoiled || !joined) graphs().remove(capture->graph_handle);
    if (capture->spoiled) decline(Result::CaptureInvalidated);
    if (!joined) fail(Result::CaptureUnjoined, "a stream that forked from the capture has not joined it again");
    *graph = capture->graph_handle;
  });
}

THOR_EXPORT Result cuStreamIsCapturing(Handle stream, int* status) {
  return call(__func__, [&] { *status = capture_status(*stream_named(stream)); });
}

THOR_EXPORT Result cuStreamGetCaptureInfo_v2(Handle handle, int* status, uint64_t* identifier, Handle* graph,
                                             const Handle** dependencies, size_t* dependency_count) {
  return call(__func__, [&] {
    thread_local std::vector<Handle> nodes;
    const std::shared_ptr<Stream> stream = stream_named(handle);
    *status = capture_status(*stream);
    if (*status != 1) return;
    nodes.clear();
    for (const size_t node : stream->captured_last) nodes.push_back(stream->capture->graph->nodes[node].handle);
    give(identifier, stream->capture->graph_handle);
    give(graph, stream->capture->graph_handle);
    give(dependencies, nodes.data());
    give(dependency_count, nodes.size());
  });
}

THOR_EXPORT Result cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  return call(__func__, Needs::Initialization, [&] { std::swap(*mode, thread_mode); });
}

}  // namespace thor::emulator
