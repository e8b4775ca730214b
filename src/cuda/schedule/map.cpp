#include "cuda/schedule/section.h"

namespace thor::cuda {

using namespace kernel;

namespace {

class MapEvaluator final : public SectionEvaluator {
 public:
  using SectionEvaluator::SectionEvaluator;

  void run(const MapLayout& layout) {
    const std::vector<Axis> axes = axes_of(nest.rows, layout.vectors);
    const StoreGroup stores = group_stores(nest).front();
    const std::vector<ExprId> loads = early_loads(~LoopSet{0});
    const Value first = item_at(kUsualBlockSize * layout.steps, builder.special(Opcode::ThreadId));
    const auto for_each_step = [&](const std::function<void(int step)>& body) {
      for (int step = 0; step < layout.steps; ++step) {
        const Value item = builder.add(first, integer(Dim{step} * kUsualBlockSize));
        in_rows(item, axes, step > 0 ? exists(item, axes) : Value{}, [&] { body(step); });
      }
    };
    builder.when(exists(first, axes), [&] {
      std::vector<Loaded> loaded;
      if (layout.steps > 1) for_each_step([&](int) { loaded.push_back(fetch(loads)); });
      for_each_step([&](int step) {
        if (!loaded.empty()) adopt(loaded[step]);
        store_all(stores, values_of(stores));
      });
    });
  }
};

}  // namespace

void lower(const Section& section, const MapLayout& layout) { MapEvaluator(section).run(layout); }

}  // namespace thor::cuda
