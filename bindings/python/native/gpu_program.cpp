#include "program.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "compiler.h"
#include "cuda/runtime/copies.h"
#include "cuda/runtime/executable.h"
#include "cuda/runtime/nvtx.h"
#include "gil.h"

namespace thor::python {
namespace {

using cuda::Submission;
using Buffer = std::shared_ptr<cuda::Buffer>;

bool is_foreign(const Operand& operand) { return operand.on_gpu && operand.on_gpu->buffer->is_foreign(); }

/// Copies between two layouts on a GPU.
class Relayout {
 public:
  Relayout(cuda::Gpu& gpu, const TensorType& type, const Strides& from, const Strides& to)
      : executable_(make_plan(graph_of(type, from, to), gpu.backend(), {}), gpu) {}

  void run(Submission& work, void* from, void* to) const {
    executable_.run(work, std::array{from, to}, std::array{to});
  }

 private:
  static Graph graph_of(const TensorType& type, const Strides& from, const Strides& to) {
    Graph graph;
    const NodeId source = graph.input(type, from);
    graph.input(type, to);
    graph.overwrite_input(1, source);
    return graph;
  }

  cuda::Executable executable_;
};

/// Runs on a GPU. Inputs on the host are copied there. A run waits only if something must be copied back.
class GpuProgram final : public Program {
 public:
  /// `resident` has the element strides of each input that is on the GPU, and `stays` says which fresh outputs remain.
  GpuProgram(const Graph& graph, const std::vector<bool>& staged, Device& device, bool fast_math,
             const std::vector<std::optional<Strides>>& resident, const std::vector<bool>& stays)
      : Program(graph, staged), gpu_(cuda::gpu(device)), relayouts_(inputs_.size()) {
    size_t fresh = 0;
    for (const thor::Output& output : graph.outputs()) {
      const TensorType& type = graph[output.node].type;
      const bool remains = output.overwrites ? resident.at(*output.overwrites).has_value() : stays.at(fresh++);
      results_.push_back({type.dtype, layout_of(type, output.strides), static_cast<size_t>(type.bytes()), remains});
      waits_ |= !remains;
    }
    const WithoutGil unlocked;
    executable_ = std::make_unique<cuda::Executable>(make_plan(graph, gpu_.backend(), {.fast_math = fast_math}), gpu_);
    for (size_t k = 0; k < inputs_.size(); ++k) {
      if (!staged[k] || !resident.at(k)) continue;
      const Node& input = graph[graph.inputs()[k]];
      const Strides& dense = input.as<InputAttrs>().strides;
      relayouts_[k].in = std::make_unique<Relayout>(gpu_, input.type, *resident[k], dense);
      if (inputs_[k].overwritten) relayouts_[k].out = std::make_unique<Relayout>(gpu_, input.type, dense, *resident[k]);
    }
  }

 private:
  struct Result {
    DType dtype;
    Layout layout;
    size_t bytes;
    bool remains;
  };
  struct Relayouts {
    std::unique_ptr<Relayout> in;
    std::unique_ptr<Relayout> out;
  };
  /// Where one output goes.
  struct Destination {
    nb::object host_array;
    void* address = nullptr;  ///< Null if it is fresh and remains.
    Buffer buffer;
  };

  void execute(Call& call, std::span<const size_t> sources, Pointers addresses) const override {
    const cuda::NvtxRange range("thor_call");
    std::pmr::vector<Destination> destinations(outputs_.size(), call.arena());
    for (size_t k = 0; k < outputs_.size(); ++k) {
      Destination& destination = destinations[k];
      if (!outputs_[k].fresh) {
        destination.address = addresses[outputs_[k].overwrites];
      } else if (!results_[k].remains) {
        destination.host_array = outputs_[k].fresh->make();
        destination.address = PyArray_DATA(as_array(destination.host_array));
      }
    }
    {
      const WithoutGil unlocked;
      // Another library's waits are not Thor's, so an earlier bad index might otherwise never be reported.
      if (std::ranges::any_of(call.operands, is_foreign)) gpu_.settle();
      const cuda::Stream stream = stream_for(call);
      const Buffer status = submit(stream, call, sources, addresses, destinations);
      if (waits_) {
        stream.synchronize();
        if (status) std::launder(reinterpret_cast<const Status*>(status->data()))->check();
        gpu_.settle();
      }
    }
    for (size_t k = 0; k < outputs_.size(); ++k) {
      if (!outputs_[k].fresh) continue;
      const Result& result = results_[k];
      call.add_array(result.remains ? nb::cast(GpuArray::filling(destinations[k].buffer, result.dtype, result.layout))
                                    : std::move(destinations[k].host_array));
    }
  }

  cuda::Stream stream_for(const Call& call) const {
    for (const Operand& operand : call.operands) {
      if (operand.on_gpu && &operand.on_gpu->gpu() == &gpu_ && operand.on_gpu->buffer->lender())
        return choose_stream(gpu_, operand.on_gpu->buffer->lender());
    }
    return cuda::current_stream(gpu_);
  }

  /// A run that waits has a status of its own, which it returns, so that its error reaches no other thread.
  Buffer submit(cuda::Stream stream, Call& call, std::span<const size_t> sources, Pointers addresses,
                std::span<Destination> destinations) const {
    Submission work(stream);
    for (size_t k = 0; k < inputs_.size(); ++k) {
      const GpuArray* const array = call.operands[sources[k]].on_gpu;
      if (array) inputs_[k].overwritten ? work.write(array->buffer) : work.read(array->buffer);
    }
    if (waits_) cuda::require_host_access(work);

    std::pmr::vector<void*> inputs(inputs_.size(), call.arena());
    for (size_t k = 0; k < inputs_.size(); ++k)
      inputs[k] = place_input(work, k, call.operands[sources[k]], addresses[k]);
    std::pmr::vector<void*> outputs(outputs_.size(), call.arena());
    for (size_t k = 0; k < outputs_.size(); ++k) {
      if (outputs_[k].fresh) destinations[k].buffer = work.allocate(results_[k].bytes);
      outputs[k] = outputs_[k].fresh ? destinations[k].buffer->data() : inputs[outputs_[k].overwrites];
    }
    Buffer status = waits_ && executable_->checks_indices() ? work.allocate_pinned(sizeof(Status)) : nullptr;

    executable_->run(work, inputs, outputs, status ? new (status->data()) Status : nullptr);

    for (size_t k = 0; k < outputs_.size(); ++k) {
      if (!results_[k].remains) {
        cuda::queue_download(work, destinations[k].address, outputs[k], results_[k].bytes);
      } else if (!outputs_[k].fresh && relayouts_[outputs_[k].overwrites].out) {
        relayouts_[outputs_[k].overwrites].out->run(work, outputs[k], destinations[k].address);
      }
    }
    return status;
  }

  /// What the kernels get for input `k`.
  void* place_input(Submission& work, size_t k, const Operand& operand, void* address) const {
    const size_t bytes = inputs_[k].bytes;
    if (relayouts_[k].in) {
      void* const copy = work.allocate(bytes)->data();
      relayouts_[k].in->run(work, address, copy);
      return copy;
    }
    if (operand.on_gpu || inputs_[k].by_value) return address;
    cuda::require_host_access(work);
    return (waits_ ? cuda::queue_upload(work, address, bytes) : cuda::upload(work, address, bytes))->data();
  }

  cuda::Gpu& gpu_;
  std::vector<Result> results_;
  std::vector<Relayouts> relayouts_;
  bool waits_ = false;
  std::unique_ptr<cuda::Executable> executable_;
};

}  // namespace

void bind_gpu_program(nb::module_& module) {
  nb::class_<GpuProgram, Program>(module, "GpuProgram")
      .def(nb::init<const Graph&, const std::vector<bool>&, Device&, bool, const std::vector<std::optional<Strides>>&,
                    const std::vector<bool>&>());
}

}  // namespace thor::python
