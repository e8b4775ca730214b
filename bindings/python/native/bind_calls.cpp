#include "bind_calls.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "gil.h"
#include "ir/calls.h"
#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"

namespace thor::python {
namespace {

/// Holds the GIL for a scope, whether or not the thread had it.
class WithGil {
 public:
  WithGil() : state_(sleeping_at_exit(PyGILState_Ensure)) {}
  ~WithGil() { PyGILState_Release(state_); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

 private:
  PyGILState_STATE state_;
};

nb::object view_of(const HostArray& array, bool writeable) {
  return make_array(nb::none(), array.data, descriptor_of(array.type.dtype), layout_of(array.type, array.strides),
                    writeable);
}

/// Python sees only copies: a traceback could keep a view alive after the run's memory has gone.
class PythonFunction final : public HostFunction {
 public:
  PythonFunction(std::string name, std::string options) : name_(std::move(name)), options_(std::move(options)) {}

  std::string name() const override { return name_; }

  void call(std::span<const HostArray> operands, std::span<const HostArray> results) const override {
    const ForkWindow window;  // A GPU's work is queued under a guard.
    const WithGil locked;
    nb::list arguments;
    for (const HostArray& operand : operands)
      arguments.append(checked(PyArray_NewCopy(as_array(view_of(operand, false)), NPY_KEEPORDER)));
    nb::list shapes;
    for (const HostArray& result : results) shapes.append(result.type.shape);
    const nb::object run = nb::module_::import_("thor._graph.calls").attr("run_host_function");
    const nb::object values = call_python(run, name_, options_, arguments, shapes);
    for (size_t k = 0; k < results.size(); ++k)
      checked(PyArray_CopyObject(as_array(view_of(results[k], true)), nb::object(values[k]).ptr()));
  }

 private:
  std::string name_;
  std::string options_;
};

}  // namespace

void bind_calls(nb::module_& module) {
  host_hooks().check_signals = [] {
    const WithGil locked;
    checked(sleeping_at_exit(PyErr_CheckSignals));
  };
  module.def("add_branch", &add_branch);
  module.def(
      "add_loop",
      [](Graph& graph, std::vector<NodeId> operands, Graph body, size_t carried, std::optional<Dim> trips,
         size_t sliced, bool reverse) {
        return add_loop(graph, std::move(operands), std::move(body), {carried, sliced, trips, reverse});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("add_host_step", [](Graph& graph, std::vector<NodeId> operands, std::string name, std::string options,
                                 const std::vector<std::pair<Shape, DType>>& results) {
    std::vector<TensorType> types;
    types.reserve(results.size());
    for (const auto& [shape, dtype] : results) types.push_back({dtype, shape});
    return add_host_step(graph, std::move(operands),
                         std::make_shared<PythonFunction>(std::move(name), std::move(options)), std::move(types));
  });
}

}  // namespace thor::python
