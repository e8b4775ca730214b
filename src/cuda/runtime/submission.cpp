#include "cuda/runtime/submission.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace thor::cuda {
namespace {

using Buffers = std::vector<std::shared_ptr<Buffer>>;

constexpr size_t kUsualAccesses = 8;

ContextHandle tidied_context(Gpu& gpu) {
  release_retired();
  return gpu.context();
}

/// The driver calls this on a thread of its own, where CUDA may not be used.
void on_graph_destroyed(void* buffers) { retire(std::shared_ptr<Buffers>(static_cast<Buffers*>(buffers)), {}); }

}  // namespace

Submission::Submission(Stream stream) : stream_(stream), api_(tidied_context(*stream.gpu)), capture_(stream.capture()) {
  accesses_.reserve(kUsualAccesses);
}

Submission::~Submission() {
  try {
    if (is_captured()) give_buffers_to_graph();
    const std::shared_ptr<const Event> end = finish();
    for (const auto& [buffer, writes] : accesses_) buffer->add_use({stream_, end, writes});
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the context or the capture is dead, and will say so.
  }
}

std::shared_ptr<Buffer> Submission::allocate(size_t bytes) {
  // A graph may be replayed on any stream, so it cannot rely on this one's order.
  return take(stream_.gpu->memory(), bytes, {is_captured() ? std::nullopt : std::optional(stream_), !is_captured()});
}

std::shared_ptr<Buffer> Submission::allocate_pinned(size_t bytes) {
  return take(stream_.gpu->pinned_memory(), bytes, {.may_wait = !is_captured()});
}

void Submission::use(const std::shared_ptr<Buffer>& buffer, bool writes) {
  if (const std::optional<Lender>& lender = buffer->lender()) {
    follow(lender->stream);
    if (lender->frees_in_order) return;
  }
  buffer->order_before(stream_, capture_.id, writes);
  accesses_.push_back({buffer, writes});
}

void Submission::follow(Stream lender) {
  if ((lender.gpu == stream_.gpu && lender.handle == stream_.handle) || std::ranges::count(lenders_, lender) > 0)
    return;
  if (is_captured() && lender.is_shut_out()) return;
  const Capture theirs = lender.capture();
  stream_.wait(Event(lender, theirs.id), capture_.id);
  if (!is_captured()) capture_ = theirs;  // Waiting for captured work joins its capture.
  if (capture_.id == theirs.id) lenders_.push_back(lender);
}

std::shared_ptr<Buffer> Submission::take(MemoryPool& pool, size_t bytes, const MemoryPool::Request& request) {
  return accesses_.emplace_back(std::make_shared<Buffer>(pool, pool.take(bytes, request)), true).buffer;
}

/// Any stream but the default one may be destroyed or captured later, so its event cannot wait until it is needed.
std::shared_ptr<const Event> Submission::finish() {
  const auto needs_event = [&](const Access& access) { return !stream_.is_default() || access.buffer->is_watched(); };
  if (lenders_.empty() && std::ranges::none_of(accesses_, needs_event)) return nullptr;
  auto end = std::make_shared<const Event>(stream_, capture_.id);
  for (const Stream lender : lenders_) lender.wait(*end, capture_.id);
  return end;
}

/// The graph has their addresses, so nothing else may get them while it can be replayed.
void Submission::give_buffers_to_graph() {
  if (accesses_.empty()) return;
  auto* const buffers = new Buffers;
  for (const Access& access : accesses_) buffers->push_back(access.buffer);
  UserObjectHandle holder = nullptr;
  api_->check(api_->create_user_object(&holder, buffers, on_graph_destroyed, 1, kUserObjectNoDestructorSync),
              "capturing a graph");
  api_->check(api_->attach_user_object(capture_.graph, holder, 1, kUserObjectMove), "capturing a graph");
}

}  // namespace thor::cuda
