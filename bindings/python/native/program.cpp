#include "program.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <numeric>

#include "compiler.h"
#include "gil.h"
#include "ir/interpreter.h"
#include "support/error.h"

namespace thor::python {
namespace {

/// Device memory for the length of one run.
class DeviceBuffers {
 public:
  explicit DeviceBuffers(Device& device) : device_(device) {}
  ~DeviceBuffers() {
    for (const auto& [memory, bytes] : blocks_) device_.release(memory, bytes);
  }
  DeviceBuffers(const DeviceBuffers&) = delete;
  DeviceBuffers& operator=(const DeviceBuffers&) = delete;

  void* allocate(size_t bytes) {
    return bytes == 0 ? nullptr : blocks_.emplace_back(device_.allocate(bytes), bytes).first;
  }

 private:
  Device& device_;
  std::vector<std::pair<void*, size_t>> blocks_;
};

nb::list run_on_arrays(const Program& program, const nb::list& arrays) {
  Call call;
  for (const nb::handle array : arrays) {
    ensure(PyArray_Check(array.ptr()), "a program was given something other than an array");
    call.add_array(nb::borrow(array));
  }
  std::vector<size_t> sources(arrays.size());
  std::iota(sources.begin(), sources.end(), 0);
  program.run(call, sources);
  nb::list outputs;
  for (size_t k = sources.size(); k < call.operands.size(); ++k) outputs.append(call.operands[k].origin);
  return outputs;
}

}  // namespace

Program::Program(const Graph& graph, const std::vector<bool>& staged, Device* device, bool fast_math)
    : device_(device) {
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
  if (device == nullptr) {
    interpreted_ = std::make_unique<Graph>(graph);
    return;
  }
  const WithoutGil unlocked;
  executable_ = std::make_unique<Executable>(make_plan(graph, device->backend(), {.fast_math = fast_math}), *device);
  holds_gil_ = device->is_host() && executable_->is_brief();
}

void Program::run(Call& call, std::span<const size_t> sources) const {
  ensure(sources.size() == inputs_.size(), "a program was given the wrong number of inputs");
  const size_t input_count = inputs_.size();
  call.operands.reserve(call.operands.size() + outputs_.size());  // Scalars are read from where they lie in it.
  std::pmr::vector<void*> pointers(input_count + outputs_.size(), call.arena());
  std::pmr::vector<std::pair<size_t, nb::object>> copies(call.arena());

  for (size_t k = 0; k < input_count; ++k) {
    Operand& operand = call.operands[sources[k]];
    pointers[k] = operand.data();
    if (!inputs_[k].staging) continue;
    PyArrayObject* const copy = as_array(copies.emplace_back(k, inputs_[k].staging->make()).second);
    checked(PyArray_CopyInto(copy, as_array(operand.array)));
    pointers[k] = PyArray_DATA(copy);
  }
  for (size_t k = 0; k < outputs_.size(); ++k) {
    const Output& output = outputs_[k];
    if (output.fresh) call.add_array(output.fresh->make());
    pointers[input_count + k] = output.fresh ? call.operands.back().data() : pointers[output.overwrites];
  }

  execute(Pointers(pointers).first(input_count), Pointers(pointers).subspan(input_count));

  for (const auto& [k, copy] : copies)
    if (inputs_[k].overwritten) checked(PyArray_CopyInto(as_array(call.operands[sources[k]].array), as_array(copy)));
}

void Program::execute(Pointers inputs, Pointers outputs) const {
  if (holds_gil_) return executable_->run(inputs, outputs);
  const WithoutGil unlocked;
  if (interpreted_) return interpret(*interpreted_, inputs, outputs);
  if (device_->is_host()) return executable_->run(inputs, outputs);
  execute_through_copies(inputs, outputs);
}

void Program::execute_through_copies(Pointers inputs, Pointers outputs) const {
  DeviceBuffers buffers(*device_);
  std::vector<void*> device_inputs;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Input& input = inputs_[k];
    device_inputs.push_back(input.by_value ? inputs[k] : buffers.allocate(input.bytes));
    if (!input.by_value && input.bytes > 0) device_->upload(device_inputs[k], inputs[k], input.bytes);
  }
  std::vector<void*> device_outputs;
  device_outputs.reserve(outputs_.size());
  for (const Output& output : outputs_)
    device_outputs.push_back(output.fresh ? buffers.allocate(output.fresh->bytes()) : device_inputs[output.overwrites]);

  executable_->run(device_inputs, device_outputs);

  for (size_t k = 0; k < outputs.size(); ++k) {
    const Output& output = outputs_[k];
    const size_t bytes = output.fresh ? output.fresh->bytes() : inputs_[output.overwrites].bytes;
    if (bytes > 0) device_->download(outputs[k], device_outputs[k], bytes);
  }
}

void bind_program(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def(nb::init<const Graph&, const std::vector<bool>&, Device*, bool>(), nb::arg("graph"), nb::arg("staged"),
           nb::arg("device").none(), nb::arg("fast_math"))
      .def("run", &run_on_arrays);
  module.def("make_view", [](nb::handle base, npy_intp byte_offset, std::vector<npy_intp> shape,
                             std::vector<npy_intp> byte_strides, bool writeable) {
    return make_view(base, byte_offset, {std::move(shape), std::move(byte_strides)}, writeable);
  });
}

}  // namespace thor::python
