#include <algorithm>

#include "cuda/schedule/section.h"

namespace thor::cuda {

using namespace kernel;

namespace {

template <typename Source>
std::vector<int64_t> lane_list(int count, Source source) {
  std::vector<int64_t> lanes(count);
  for (int lane = 0; lane < count; ++lane) lanes[lane] = source(lane);
  return lanes;
}

}  // namespace

std::vector<ExprId> SectionEvaluator::early_loads(LoopSet loops) const {
  std::vector<bool> waits(exprs.size());  // For memory or for other threads, within the iteration.
  const auto follows_wait = [&](ExprId id) {
    return std::ranges::any_of(exprs[id].dependencies(), [&](ExprId used) { return waits[used]; });
  };
  for (ExprId id = 0; id < exprs.size(); ++id) {
    const ExprKind kind = exprs[id].kind;
    const bool is_slow =
        kind == ExprKind::Load || kind == ExprKind::Checked || kind == ExprKind::Reduce || kind == ExprKind::Scan;
    waits[id] = (exprs[id].loops & loops) != 0 && (is_slow || follows_wait(id));
  }
  std::vector<ExprId> loads;
  for (const Access& access : accesses_)
    if (!access.store && access.is_streamed && !follows_wait(access.load)) loads.push_back(access.load);
  return loads;
}

SectionEvaluator::Loaded SectionEvaluator::fetch(const std::vector<ExprId>& loads) {
  Loaded loaded;
  for (const ExprId id : loads) loaded.emplace_back(id, value(id));
  return loaded;
}

void SectionEvaluator::adopt(const Loaded& loaded) {
  for (const auto& [id, result] : loaded) define(id, result);
}

int SectionEvaluator::alignment(const Memory& memory, DType dtype, const Index& index) const {
  if (!memory.aligned) return 0;
  const Binding* vector = vector_binding();
  const int factor = vector ? known_factor(exprs, index, vector->loop, vectors_) : known_factor(exprs, index, 0, {});
  return std::min(factor * size_of(dtype), kWidestAccessBytes);
}

int SectionEvaluator::bundle_lanes(const Access& access) const {
  if (access.bundle.empty()) return 0;
  const std::optional<Dim> stride = lane_stride(access.index);
  return stride == 0 ? 1 : stride == std::ssize(access.bundle) ? lanes() : 0;
}

Value SectionEvaluator::repeat_lanes(Value value, int times) {
  if (!value || builder.type(value).lanes == 1) return value;
  return builder.shuffle(value, {}, lane_list(builder.type(value).lanes * times, [&](int at) { return at / times; }));
}

Value SectionEvaluator::load(ExprId id) {
  const Access& access = *std::ranges::find(accesses_, id, &Access::load);
  const int count = bundle_lanes(access);
  if (count == 0) return Evaluator::load(id);

  const auto members = static_cast<int>(access.bundle.size());
  const Index& start = accesses_[access.bundle.front()].index;
  const Value mask = builder.both(all_active(exprs[id].loops), count > 1 ? active_lanes() : Value{});
  const Value run = builder.load(parameters.buffer(access.memory, access.dtype), first_offset(start), count * members,
                                 repeat_lanes(mask, members), alignment(access.memory, access.dtype, start));
  for (int place = 0; place < members; ++place) {
    define(accesses_[access.bundle[place]].load,
           builder.shuffle(run, {}, lane_list(count, [&](int lane) { return lane * members + place; })));
  }
  return value(id);
}

std::vector<Value> SectionEvaluator::values_of(const StoreGroup& stores) {
  std::vector<Value> values;
  for (const Store* target : stores) values.push_back(value(target->value));
  return values;
}

void SectionEvaluator::store_all(const StoreGroup& stores, const std::vector<Value>& values) {
  for (size_t k = 0; k < stores.size(); ++k) {
    const Access& access = *std::ranges::find(accesses_, stores[k], &Access::store);
    std::vector<Value> members;
    for (const size_t member : access.bundle)
      if (const auto found = std::ranges::find(stores, accesses_[member].store); found != stores.end())
        members.push_back(values[found - stores.begin()]);
    if (bundle_lanes(access) != lanes() || members.size() < access.bundle.size()) {
      store(*stores[k], values[k]);
    } else if (&accesses_[access.bundle.front()] == &access) {
      store_bundle(access, members);
    }
  }
}

void SectionEvaluator::store_bundle(const Access& first, const std::vector<Value>& members) {
  const auto size = static_cast<int>(members.size());
  const int count = size * lanes();
  Value run = builder.splat(repeat_lanes(members[0], size), count);
  for (int place = 1; place < size; ++place) {
    run = builder.shuffle(run, repeat_lanes(members[place], size),
                          lane_list(count, [&](int lane) { return lane % size == place ? count + lane : lane; }));
  }
  const Value mask = builder.both(all_active(~LoopSet{0}), active_lanes());
  builder.store(parameters.buffer(first.memory, first.dtype), first_offset(first.index), run, repeat_lanes(mask, size),
                alignment(first.memory, first.dtype, first.index));
}

}  // namespace thor::cuda
