#include <algorithm>
#include <future>
#include <utility>

#include "driver/function.h"
#include "driver/graph.h"

namespace thor::emulator {
namespace {

constexpr unsigned kMoveReferences = 1;

struct Executable {
  Graph graph;
  OperationPointer last_launch;
};

struct UserObject {
  void* argument;
  void (*destroy)(void*);
  unsigned references;
};

Registry<Executable>& executables() {
  static auto& registry = *new Registry<Executable>("executable graph");
  return registry;
}

Registry<UserObject>& user_objects() {
  static auto& registry = *new Registry<UserObject>("user object");
  return registry;
}

std::vector<UserObject>& released_user_objects() {
  static auto& list = *new std::vector<UserObject>;
  return list;
}

void release_user_object(Handle handle, unsigned count) {
  user_objects()[handle]->references -= count;
  if (user_objects()[handle]->references == 0) released_user_objects().push_back(*user_objects().remove(handle));
}

size_t index_of(const Graph& graph, Handle node) {
  const auto found = std::ranges::find(graph.nodes, node, &Node::handle);
  if (found == graph.nodes.end()) fail(Result::InvalidValue, "%#zx is not a node of this graph", node);
  return found - graph.nodes.begin();
}

Handle add_node(Handle graph_handle, const Handle* dependencies, size_t count, PreparedLaunch launch) {
  const std::shared_ptr<Graph> graph = graphs()[graph_handle];
  std::vector<size_t> indices;
  for (size_t index = 0; index < count; ++index) indices.push_back(index_of(*graph, dependencies[index]));
  return graph->nodes[graph->add(std::move(launch.action), std::move(indices), launch.device)].handle;
}

/// The newest node that is ready runs first, so that a missing edge shows.
void run_graph(const Graph& graph) {
  std::vector<bool> done(graph.nodes.size());
  const auto is_done = [&](size_t node) -> bool { return done[node]; };
  for (size_t remaining = done.size(); remaining > 0; --remaining) {
    size_t node = done.size() - 1;
    while (done[node] || !std::ranges::all_of(graph.nodes[node].dependencies, is_done)) --node;
    if (graph.nodes[node].action) graph.nodes[node].action();
    done[node] = true;
  }
}

}  // namespace

size_t Graph::add(Action action, std::vector<size_t> dependencies, Device* kernel_device) {
  nodes.push_back({new_handle(), std::move(action), std::move(dependencies), kernel_device});
  return nodes.size() - 1;
}

Registry<Graph>& graphs() {
  static auto& registry = *new Registry<Graph>("graph");
  return registry;
}

// They run on another thread, as they do with a real driver. Waiting for it makes tests repeatable, but the wait must
// end, since the caller may hold a lock that a destructor wants.
void destroy_released_user_objects() {
  std::unique_lock lock(driver_lock());
  if (released_user_objects().empty()) return;
  std::packaged_task<void()> task([objects = std::exchange(released_user_objects(), {})] {
    for (const UserObject& object : objects) run_callback(object.destroy, object.argument);
  });
  lock.unlock();
  const std::future<void> finished = task.get_future();
  std::thread(std::move(task)).detach();
  finished.wait_for(std::chrono::seconds(1));
}

THOR_EXPORT Result cuGraphCreate(Handle* graph, unsigned /*flags*/) {
  return call(__func__, Needs::Initialization, [&] { *graph = graphs().add(std::make_shared<Graph>()); });
}

THOR_EXPORT Result cuGraphDestroy(Handle graph) {
  return call(__func__, Needs::Initialization, [&] { graphs().remove(graph); });
}

THOR_EXPORT Result cuGraphAddKernelNode_v2(Handle* node, Handle graph, const Handle* dependencies, size_t count,
                                           const LaunchRequest* request) {
  return call(__func__, [&] { *node = add_node(graph, dependencies, count, prepare_launch(*request)); });
}

THOR_EXPORT Result cuGraphAddEmptyNode(Handle* node, Handle graph, const Handle* dependencies, size_t count) {
  return call(__func__, Needs::Initialization, [&] { *node = add_node(graph, dependencies, count, {}); });
}

THOR_EXPORT Result cuGraphGetNodes(Handle handle, Handle* nodes, size_t* count) {
  return call(__func__, Needs::Initialization, [&] {
    const std::shared_ptr<Graph> graph = graphs()[handle];
    *count = nodes ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
    for (size_t index = 0; nodes && index < *count; ++index) nodes[index] = graph->nodes[index].handle;
  });
}

THOR_EXPORT Result cuGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long /*flags*/) {
  return call(__func__,
              [&] { *executable = executables().add(std::make_shared<Executable>(Executable{*graphs()[graph]})); });
}

THOR_EXPORT Result cuGraphExecDestroy(Handle executable) {
  return call(__func__, Needs::Initialization, [&] { executables().remove(executable); });
}

THOR_EXPORT Result cuGraphExecKernelNodeSetParams_v2(Handle executable, Handle handle, const LaunchRequest* request) {
  return call(__func__, [&] {
    Graph& graph = executables()[executable]->graph;
    Node& node = graph.nodes[index_of(graph, handle)];
    PreparedLaunch launch = prepare_launch(*request);
    if (node.kernel_device != launch.device) fail(Result::InvalidValue, "the node is not a kernel of that context");
    node.action = std::move(launch.action);
  });
}

THOR_EXPORT Result cuGraphExecUpdate_v2(Handle executable, Handle handle, int* outcome) {
  return call(__func__, [&] {
    Graph& graph = executables()[executable]->graph;
    const std::shared_ptr<Graph> model = graphs()[handle];
    const bool alike = std::ranges::equal(graph.nodes, model->nodes, [](const Node& a, const Node& b) {
      return a.dependencies == b.dependencies && a.kernel_device == b.kernel_device;
    });
    give(outcome, alike ? 0 : 2);  // Success, or a change of topology.
    if (!alike) decline(Result::GraphUpdateFailure);
    for (size_t index = 0; index < graph.nodes.size(); ++index) graph.nodes[index].action = model->nodes[index].action;
    graph.possessions = model->possessions;
  });
}

THOR_EXPORT Result cuGraphLaunch(Handle handle, Handle stream_handle) {
  return call(__func__, [&] {
    const std::shared_ptr<Executable> executable = executables()[handle];
    const std::shared_ptr<Stream> stream = current_context_stream(stream_handle);
    forbid_while_capturing(*stream);
    executable->last_launch =
        submit(*stream, [graph = executable->graph] { run_graph(graph); }, executable->last_launch);
  });
}

THOR_EXPORT Result cuUserObjectCreate(Handle* object, void* argument, void (*destroy)(void*), unsigned references,
                                      unsigned flags) {
  return call(__func__, Needs::Initialization, [&] {
    if (flags != 1 || references == 0) fail(Result::InvalidValue, "it needs a reference, and NO_DESTRUCTOR_SYNC");
    *object = user_objects().add(std::make_shared<UserObject>(UserObject{argument, destroy, references}));
  });
}

THOR_EXPORT Result cuUserObjectRelease(Handle object, unsigned count) {
  return call(__func__, Needs::Initialization, [&] { release_user_object(object, count); });
}

THOR_EXPORT Result cuGraphRetainUserObject(Handle graph, Handle object, unsigned count, unsigned flags) {
  return call(__func__, Needs::Initialization, [&] {
    std::vector<std::shared_ptr<void>>& possessions = graphs()[graph]->possessions;
    user_objects()[object]->references += flags & kMoveReferences ? 0 : count;
    possessions.emplace_back(nullptr, [object, count](void* /*null*/) { release_user_object(object, count); });
  });
}

}  // namespace thor::emulator
