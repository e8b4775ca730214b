// What `thor.export` and `thor.load` need of the library.

#include "python.h"

#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <set>

#include "compiler.h"
#include "cpu/assumed_vendor.h"
#include "gil.h"
#include "runtime/stored_code.h"
#include "targets.h"

namespace thor::python {
namespace {

void add_sources(const Plan& plan, std::set<std::string>& sources) {
  for (const PlannedKernel& kernel : plan.kernels) {
    for (const Stage& stage : kernel.schedule.stages)
      if (!stage.prebuilt) sources.insert(stage.source);
    for (const auto& body : kernel.bodies) add_sources(*body, sources);
  }
}

/// All that `graph` needs compiled, on any machine that runs `target`.
std::set<std::string> kernel_sources(const Graph& graph, const std::string& target, bool fast_math) {
  std::set<std::string> sources;
  for (const bool is_amd : {false, true}) {
    cpu::AssumedVendor vendor(is_amd);
    add_sources(make_plan(graph, find_backend(target), {.fast_math = fast_math}), sources);
    if (!vendor.was_asked()) break;
  }
  return sources;
}

nb::list compile_sources(const std::string& target, const std::vector<std::string>& sources) {
  std::vector<std::string> binaries;
  {
    const WithoutGil unlocked;
    binaries = machine_code(find_backend(target), sources);
  }
  nb::list result;
  for (const std::string& binary : binaries) result.append(nb::bytes(binary.data(), binary.size()));
  return result;
}

/// Calls `load()`, whose kernels come from `find(target, source)` unless that gives `None`.
nb::object with_stored_code(const nb::object& find, const nb::object& load) {
  const StoredCode code([&](const Backend& backend, const std::string& source) -> std::optional<std::string> {
    const nb::gil_scoped_acquire lock;
    const nb::object found = call_python(find, backend.name(), source);
    if (found.is_none()) return std::nullopt;
    const auto binary = nb::cast<nb::bytes>(found);
    return std::string(binary.c_str(), binary.size());
  });
  return call_python(load);
}

}  // namespace

void bind_export(nb::module_& module) {
  module.def("target_name", [](const std::string& target) { return find_backend(target).name(); });
  module.def("kernel_sources", &kernel_sources, nb::call_guard<WithoutGil>());
  module.def("compile_sources", &compile_sources);
  module.def("with_stored_code", &with_stored_code);
}

}  // namespace thor::python
