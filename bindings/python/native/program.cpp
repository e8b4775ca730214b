#include "program.h"

#include <nanobind/stl/vector.h>

#include <memory>
#include <numeric>

#include "compiler.h"
#include "cpu/guard_pages.h"
#include "gil.h"
#include "ir/interpreter.h"
#include "passes/lower_complex.h"
#include "runtime/executable.h"
#include "support/error.h"
#include "targets.h"

namespace thor::python {
namespace {

/// A program whose operands and results are all in host memory.
class ProgramOnHost : public Program {
 protected:
  using Program::Program;

  /// Makes the fresh outputs, and gives the address of every output.
  std::pmr::vector<void*> make_results(Call& call, Pointers addresses) const {
    std::pmr::vector<void*> results(outputs_.size(), call.arena());
    for (size_t k = 0; k < outputs_.size(); ++k) {
      const Output& output = outputs_[k];
      if (output.fresh) call.add_array(output.fresh->make());
      results[k] = output.fresh ? call.operands.back().data() : addresses[output.overwrites];
    }
    return results;
  }
};

class HostProgram final : public ProgramOnHost {
 public:
  /// With no `device`, the reference interpreter runs it.
  HostProgram(const Graph& graph, const std::vector<bool>& staged, Device* device, bool fast_math)
      : ProgramOnHost(graph, staged) {
    if (device == nullptr) {
      interpreted_ = std::make_unique<Graph>(lower_complex(graph));
      return;
    }
    const WithoutGil unlocked;
    executable_ = std::make_unique<Executable>(make_plan(graph, device->backend(), {.fast_math = fast_math}), *device);
    holds_gil_ = executable_->is_brief();
  }

 private:
  void execute(Call& call, std::span<const size_t> /*sources*/, Pointers addresses) const override {
    const std::pmr::vector<void*> results = make_results(call, addresses);
    if (holds_gil_) return executable_->run(addresses, results);
    const WithoutGil unlocked;
    if (interpreted_) return interpret(*interpreted_, addresses, results);
    executable_->run(addresses, results);
  }

  std::unique_ptr<Graph> interpreted_;
  std::unique_ptr<Executable> executable_;
  bool holds_gil_ = false;
};

/// For tests.
class GuardedProgram final : public ProgramOnHost {
 public:
  GuardedProgram(const Graph& graph, const std::vector<bool>& staged)
      : ProgramOnHost(graph, staged), graph_(graph), plan_(make_plan(graph, find_backend("cpu"), {})) {}

 private:
  void execute(Call& call, std::span<const size_t> /*sources*/, Pointers addresses) const override {
    const std::pmr::vector<void*> results = make_results(call, addresses);
    const WithoutGil unlocked;
    cpu::run_between_guard_pages(graph_, plan_, addresses, results);
  }

  Graph graph_;
  Plan plan_;
};

/// `arrays` may be another library's, if they are laid out as the program expects.
nb::list run_on_arrays(const Program& program, const nb::list& arrays) {
  Call call;
  Words unused(call.arena());
  for (const nb::handle array : arrays) {
    if (PyArray_Check(array.ptr()) || nb::isinstance<GpuArray>(array)) {
      call.add_array(nb::borrow(array));
    } else {
      ensure(call.try_add_array(array, unused), "a program takes only arrays");
    }
  }
  std::vector<size_t> sources(arrays.size());
  std::iota(sources.begin(), sources.end(), 0);
  program.run(call, sources);
  nb::list outputs;
  for (size_t k = sources.size(); k < call.operands.size(); ++k) outputs.append(call.operands[k].origin);
  return outputs;
}

}  // namespace

Program::Program(const Graph& graph, const std::vector<bool>& staged) {
  for (const NodeId id : graph.inputs()) {
    const auto& attributes = graph[id].as<InputAttrs>();
    Input& input = inputs_.emplace_back(graph[id].type.bytes(), attributes.passing == Passing::Value);
    if (staged.at(attributes.position)) input.staging.emplace(graph[id].type, attributes.strides);
  }
  for (const thor::Output& output : graph.outputs()) {
    if (output.overwrites) {
      inputs_[*output.overwrites].overwritten = true;
      outputs_.push_back({.overwrites = static_cast<size_t>(*output.overwrites)});
    } else {
      outputs_.push_back({.fresh = ArrayMaker(graph[output.node].type, output.strides)});
    }
  }
}

void Program::run(Call& call, std::span<const size_t> sources) const {
  ensure(sources.size() == inputs_.size(), "a program was given the wrong number of inputs");
  call.operands.reserve(call.operands.size() + outputs_.size());  // Scalars are read from where they lie in it.
  std::pmr::vector<void*> addresses(inputs_.size(), call.arena());
  std::pmr::vector<std::pair<size_t, nb::object>> copies(call.arena());

  for (size_t k = 0; k < inputs_.size(); ++k) {
    Operand& operand = call.operands[sources[k]];
    addresses[k] = operand.data();
    if (!inputs_[k].staging || operand.on_gpu) continue;
    PyArrayObject* const copy = as_array(copies.emplace_back(k, inputs_[k].staging->make()).second);
    checked(PyArray_CopyInto(copy, as_array(operand.array)));
    addresses[k] = PyArray_DATA(copy);
  }

  execute(call, sources, addresses);

  for (const auto& [k, copy] : copies)
    if (inputs_[k].overwritten) checked(PyArray_CopyInto(as_array(call.operands[sources[k]].array), as_array(copy)));
}

void bind_program(nb::module_& module) {
  nb::class_<Program>(module, "Program").def("run", &run_on_arrays);
  nb::class_<HostProgram, Program>(module, "HostProgram")
      .def(nb::init<const Graph&, const std::vector<bool>&, Device*, bool>(), nb::arg("graph"), nb::arg("staged"),
           nb::arg("device").none(), nb::arg("fast_math"));
  nb::class_<GuardedProgram, Program>(module, "GuardedProgram").def(nb::init<const Graph&, const std::vector<bool>&>());
  bind_gpu_program(module);
}

}  // namespace thor::python
