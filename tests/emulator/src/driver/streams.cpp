#include <algorithm>
#include <thread>
#include <utility>

#include "driver/graph.h"
#include "driver/stream.h"

namespace thor::emulator {
namespace {

constexpr Handle kPerThreadStream = 2;
constexpr unsigned kNonBlocking = 1;
constexpr uint32_t kLongestBacklog = 1024;  // A real driver's queues fill up too.
constexpr int kRefusedQueries = 8;

uint64_t queued_callbacks = 0;

/// A stream that was destroyed stays here until its work is done.
std::vector<std::shared_ptr<Stream>>& known_streams() {
  static auto& list = *new std::vector<std::shared_ptr<Stream>>;
  return list;
}

bool is_done(const OperationPointer& operation) { return !operation || operation->state == Operation::State::Done; }

void depend(Operation& operation, const OperationPointer& on) {
  if (is_done(on)) return;
  operation.dependencies.push_back(on);
  operation.backlog = std::max(operation.backlog, on->backlog + 1);
}

void sort_oldest_first(std::vector<OperationPointer>& operations) {
  std::sort(operations.begin(), operations.end(),
            [](const OperationPointer& a, const OperationPointer& b) { return a->sequence < b->sequence; });
}

/// A fault in queued work kills the context, and later work is dropped.
void run(Operation& operation) {
  operation.state = Operation::State::Running;
  try {
    if (operation.action && operation.device->sticky_error == Result::Success) operation.action();
  } catch (const Failure& failure) {
    report(failure.result, failure.fault);
    operation.device->sticky_error = failure.result;
  }
  operation.action = nullptr;
  operation.state = Operation::State::Done;
}

}  // namespace

Registry<Stream>& streams() {
  static auto& registry = *new Registry<Stream>("stream");
  return registry;
}

std::vector<std::shared_ptr<Stream>> all_streams() {
  std::erase_if(known_streams(),
                [](const std::shared_ptr<Stream>& stream) { return stream.use_count() == 1 && is_done(stream->last); });
  return known_streams();
}

std::shared_ptr<Stream> create_stream(Device& device, bool is_blocking) {
  return known_streams().emplace_back(std::make_shared<Stream>(Stream{.device = &device, .is_blocking = is_blocking}));
}

std::shared_ptr<Stream> stream_named(Handle handle) {
  using Defaults = std::map<int, std::shared_ptr<Stream>>;
  static auto& legacy = *new Defaults;
  thread_local auto& per_thread = *new Defaults;
  if (handle > kPerThreadStream) return streams()[handle];
  std::shared_ptr<Stream>& stream = (handle == kPerThreadStream ? per_thread : legacy)[current_device().ordinal];
  if (!stream) {
    stream = create_stream(current_device(), true);
    stream->is_legacy = handle != kPerThreadStream;
  }
  return stream;
}

std::shared_ptr<Stream> current_context_stream(Handle handle) {
  std::shared_ptr<Stream> stream = stream_named(handle);
  if (stream->device != &current_device()) fail(Result::InvalidHandle, "the stream belongs to another context");
  return stream;
}

OperationPointer submit(Stream& stream, Action action, const OperationPointer& after) {
  static uint64_t sequence = 0;
  if (stream.capture) {
    capture_node(stream, std::move(action));
    return nullptr;
  }
  forbid_legacy_stream_during_capture(stream);
  auto operation = std::make_shared<Operation>(
      Operation{.device = stream.device, .action = std::move(action), .sequence = ++sequence});
  depend(*operation, after);
  for (const std::shared_ptr<Stream>& other : all_streams()) {
    const bool both_block = other->device == stream.device && other->is_blocking && stream.is_blocking;
    if (other.get() == &stream || (both_block && (stream.is_legacy || other->is_legacy)))
      depend(*operation, other->last);
  }
  sort_oldest_first(operation->dependencies);
  stream.last = operation;
  if (operation->backlog > kLongestBacklog) complete(operation);
  return operation;
}

void complete(const OperationPointer& operation) {
  for (std::vector<OperationPointer> stack = {operation}; !stack.empty();) {
    const OperationPointer top = stack.back();
    if (is_done(top)) {
      stack.pop_back();
    } else if (top->state == Operation::State::Running) {  // A host callback, on another thread.
      driver_lock().unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      driver_lock().lock();
    } else if (top->dependencies.empty()) {
      run(*top);
    } else if (is_done(top->dependencies.back())) {
      top->dependencies.pop_back();
    } else {
      stack.push_back(top->dependencies.back());
    }
  }
}

bool query(const OperationPointer& operation) {
  if (is_done(operation)) return true;
  if (operation->queries++ != kRefusedQueries) return false;
  if (queued_callbacks == 0) {
    complete(operation);
    return true;
  }
  // A query never blocks, and its caller may hold a lock that the callback wants.
  std::thread([operation] { call("a query", Needs::Nothing, [&] { complete(operation); }); }).detach();
  return false;
}

void synchronize(Stream& stream) {
  forbid_while_capturing(stream);
  complete(stream.is_legacy ? submit(stream, nullptr) : OperationPointer(stream.last));
  stream.device->check_health();
}

void synchronize(Device& device) {
  std::vector<OperationPointer> lasts;
  for (const std::shared_ptr<Stream>& stream : all_streams()) {
    if (stream->device == &device && !is_done(stream->last)) lasts.push_back(stream->last);
  }
  sort_oldest_first(lasts);
  for (; !lasts.empty(); lasts.pop_back()) complete(lasts.back());
}

THOR_EXPORT Result cuStreamCreate(Handle* stream, unsigned flags) {
  return call(__func__, [&] { *stream = streams().add(create_stream(current_device(), !(flags & kNonBlocking))); });
}

THOR_EXPORT Result cuStreamCreateWithPriority(Handle* stream, unsigned flags, int /*priority*/) {
  return cuStreamCreate(stream, flags);
}

THOR_EXPORT Result cuStreamDestroy_v2(Handle stream) {
  return call(__func__, Needs::Initialization, [&] { streams().remove(stream); });
}

THOR_EXPORT Result cuStreamGetFlags(Handle stream, unsigned* flags) {
  return call(__func__, Needs::Initialization, [&] { *flags = stream_named(stream)->is_blocking ? 0 : kNonBlocking; });
}

THOR_EXPORT Result cuStreamGetCtx(Handle stream, Handle* context) {
  return call(__func__, Needs::Initialization, [&] { *context = stream_named(stream)->device->context(); });
}

THOR_EXPORT Result cuStreamSynchronize(Handle stream) {
  return call(__func__, [&] {
    forbid_unless_capture_is_relaxed();
    synchronize(*stream_named(stream));
  });
}

THOR_EXPORT Result cuStreamQuery(Handle handle) {
  return call(__func__, [&] {
    const std::shared_ptr<Stream> stream = stream_named(handle);
    forbid_while_capturing(*stream);
    forbid_unless_capture_is_relaxed();
    if (!query(OperationPointer(stream->last))) decline(Result::NotReady);
    stream->device->check_health();
  });
}

THOR_EXPORT Result cuLaunchHostFunc(Handle stream, void (*function)(void*), void* argument) {
  return call(__func__, [&] {
    ++queued_callbacks;
    const std::shared_ptr<void> counted(nullptr, [](void* /*null*/) { --queued_callbacks; });
    submit(*stream_named(stream), [function, argument, counted] {
      driver_lock().unlock();
      run_callback(function, argument);
      driver_lock().lock();
    });
  });
}

}  // namespace thor::emulator
