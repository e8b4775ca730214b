#include "python.h"

#include <nanobind/stl/string.h>

#include <cmath>
#include <map>
#include <utility>

#include "compiler.h"
#include "cuda/runtime/stream.h"
#include "gil.h"
#include "runtime/profiler.h"

namespace thor::python {
namespace {

class EventMoment final : public Moment {
 public:
  explicit EventMoment(cuda::Stream stream) : event_(stream, 0, true) {}

  void wait() const override { event_.synchronize(); }
  int64_t nanoseconds_until(const Moment& later) const override {
    return std::llround(1e6 * event_.milliseconds_until(static_cast<const EventMoment&>(later).event_));
  }

 private:
  cuda::Event event_;
};

std::shared_ptr<const Moment> mark_stream(Device& device, StreamHandle handle) {
  const cuda::Stream stream{&cuda::gpu(device), handle};
  return stream.capture().id == 0 ? std::make_shared<EventMoment>(stream) : nullptr;
}

/// Stands for a plan that ran, until it is wanted.
struct RanPlan {
  std::shared_ptr<const PlanRequest> request;
};

/// The plans, the totals, the spans, how many of those were dropped, and the nanoseconds that it was open.
nb::tuple stop(int64_t number) {
  const Profile profile = [&] {
    const WithoutGil unlocked;
    return stop_profile(number);
  }();
  nb::list plans;
  std::map<const PlanRequest*, size_t> places;
  const auto locate = [&](const KernelSite& site) -> nb::object {
    const auto [place, is_new] = places.try_emplace(site.request.get(), places.size());
    if (is_new) plans.append(RanPlan{site.request});
    return nb::make_tuple(place->second, site.kernel);
  };
  nb::list totals;
  for (const auto& [site, caller, runs, time] : profile.totals) {
    const nb::object outer = caller ? locate(*caller) : nb::none();
    totals.append(nb::make_tuple(locate(site), outer, site.device->name(), runs, time));
  }
  nb::list spans;
  for (const auto& [total, name, track, start, time] : profile.spans)
    spans.append(nb::make_tuple(total, name, track, start, time));
  return nb::make_tuple(plans, totals, spans, profile.dropped_spans, profile.time);
}

/// An `Activity` for a `with` block.
struct ActivityBlock {
  std::string name;
  std::unique_ptr<Activity> activity;
};

}  // namespace

void bind_profile(nb::module_& module) {
  const auto unlocked = nb::call_guard<WithoutGil>();
  module.def("start_profile", [] { return start_profile(mark_stream); }, unlocked);
  module.def("stop_profile", &stop);
  nb::class_<RanPlan>(module, "RanPlan")
      .def(
          "make",
          [](const RanPlan& ran) { return make_plan(ran.request->graph, *ran.request->backend, ran.request->options); },
          unlocked);
  nb::class_<ActivityBlock>(module, "Activity")
      .def("__init__",
           [](ActivityBlock* block, const nb::str& name) {  // A name may hold lone surrogates.
             const nb::object bytes = checked(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "backslashreplace"));
             new (block) ActivityBlock{PyBytes_AsString(bytes.ptr())};
           })
      .def("__enter__", [](ActivityBlock& block) { block.activity = std::make_unique<Activity>(block.name); })
      .def("__exit__", [](ActivityBlock& block, const nb::args& /*exception*/) { block.activity.reset(); });
}

}  // namespace thor::python
