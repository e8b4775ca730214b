#include "python.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "compiler.h"
#include "cpu/contraction/microkernel.h"
#include "cuda/nvrtc.h"
#include "gil.h"
#include "runtime/executable.h"
#include "support/format.h"
#include "targets.h"

namespace thor::python {
namespace {

nb::list operations_of(const PlannedKernel& kernel) {
  nb::list operations;
  for (const auto& [name, type, origin, is_stored, reason] : kernel.operations)
    operations.append(nb::make_tuple(name, to_string(type), origin.line, is_stored, reason));
  return operations;
}

nb::list buffers_of(const Plan& plan) {
  constexpr std::array kRoles{"input", "output", "temporary"};
  nb::list buffers;
  for (const auto& [role, place, type] : plan.buffers)
    buffers.append(nb::make_tuple(kRoles.at(static_cast<size_t>(role)), place, to_string(type), type.bytes()));
  return buffers;
}

nb::object picture_of(nb::handle plan) {
  return call_python(nb::module_::import_("thor._inspect.picture").attr("fragment"), plan);
}

}  // namespace

void bind_plan(nb::module_& module) {
  const auto unlocked = nb::call_guard<WithoutGil>();

  nb::class_<PlannedKernel>(module, "Kernel", "One fused step of a plan.")
      .def_ro("kind", &PlannedKernel::kind,
              "`map`, `reduce`, `scan`, `scatter`, `sort`, `contract`, `attention`, `branch`, `loop` or `host`.")
      .def_ro("bodies", &PlannedKernel::bodies, "The plans of a branch's sides, or of a loop's start and of one trip.")
      .def_prop_ro("source", &PlannedKernel::source, "LLVM IR or CUDA C++.")
      .def_ro("bytes_moved", &PlannedKernel::bytes_moved, "Bytes read and written.")
      .def_ro("flops", &PlannedKernel::flops, "Arithmetic operations.")
      .def_prop_ro("_operations", &operations_of)
      .def_prop_ro("_method", [](const PlannedKernel& kernel) { return kernel.schedule.method; })
      .def_ro("_fused", &PlannedKernel::fused)
      .def_ro("_boundary", &PlannedKernel::boundary)
      .def_ro("_reads", &PlannedKernel::reads)
      .def_ro("_writes", &PlannedKernel::writes)
      .def_ro("_bytes_read", &PlannedKernel::bytes_read)
      .def_ro("_bytes_written", &PlannedKernel::bytes_written)
      .def("__repr__",
           [](const PlannedKernel& kernel) { return format("<{} kernel: {}>", kernel.kind, kernel.fused); });

  const auto text = [](const Plan& plan) { return to_string(plan); };
  nb::class_<Plan>(module, "Plan", "The kernels that one call runs on one target.", nb::dynamic_attr())
      .def_ro("kernels", &Plan::kernels, "In the order they run.")
      .def_ro("peak_bytes", &Plan::peak_bytes, "The memory that temporaries need.")
      .def(
          "compile", [](const Plan& plan) { compile(plan); }, unlocked, "Builds every kernel without running it.")
      .def_prop_ro("_buffers", &buffers_of)
      .def_prop_ro("_target", [](const Plan& plan) { return plan.backend->name(); })
      .def("_repr_html_", &picture_of, "The plan as a picture, which notebooks show.")
      .def("__str__", text)
      .def("__repr__", text);

  module.def(
      "make_plan",
      [](const Graph& graph, const std::string& target, bool fast_math) {
        return make_plan(graph, find_backend(target), {.fast_math = fast_math});
      },
      unlocked);

  module.def("panel_width",
             [](DType dtype) { return cpu::register_tiles(cpu::host_isa(), accumulator_of(dtype))[0].width(); });

  // For tests, which judge GPU kernels without a GPU.
  module.def("assemble_cuda", [](const std::string& source, int sm) {
    const auto [binary, resources] = cuda::compile_with_nvrtc(source, sm);
    nb::dict assembly;
    assembly["ptx"] = binary.ptx;
    assembly["registers"] = resources.registers;
    assembly["spill_bytes"] = resources.spill_bytes;
    assembly["stack_bytes"] = resources.stack_bytes;
    assembly["shared_bytes"] = resources.shared_bytes;
    return assembly;
  });
}

}  // namespace thor::python
