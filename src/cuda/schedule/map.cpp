#include "cuda/schedule/section.h"

namespace thor::cuda {

using namespace kernel;

namespace {

class MapEvaluator final : public SectionEvaluator {
 public:
  using SectionEvaluator::SectionEvaluator;

  void run(const MapLayout& layout, int block_size) {
    const std::vector<Axis> axes = axes_of(nest.rows, layout.lanes);
    const StoreGroup stores = group_stores(nest).front();
    const Value first = item_at(block_size * layout.steps, builder.special(Opcode::ThreadId));
    const auto in_step = [&](int step, const std::function<void()>& body) {
      const Value item = builder.add(first, integer(Dim{step} * block_size));
      in_rows(item, axes, step > 0 ? exists(item, axes) : Value{}, body);
    };
    builder.when(exists(first, axes), [&] {
      // Every load comes before any store, so that they overlap even when the kernel works in place.
      std::vector<std::vector<Value>> values(layout.steps);
      for (int step = 0; step < layout.steps; ++step) in_step(step, [&] { values[step] = values_of(stores); });
      for (int step = 0; step < layout.steps; ++step) in_step(step, [&] { store_all(stores, values[step]); });
    });
  }
};

}  // namespace

void lower(const Section& section, const MapLayout& layout) { MapEvaluator(section).run(layout, section.block_size); }

}  // namespace thor::cuda
