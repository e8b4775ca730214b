#include "cuda/libraries/cudnn.h"

#include <algorithm>
#include <array>
#include <deque>
#include <type_traits>
#include <utility>

#include "cuda/libraries/cudnn_api.h"
#include "cuda/libraries/library.h"
#include "cuda/runtime/nvtx.h"
#include "support/error.h"

namespace thor::cuda {

using namespace cudnn;

namespace {

const std::vector<int64_t> kTensorIds = {1, 2, 3};  // The input, the weight and the result.

struct Cudnn final : Library {
  explicit Cudnn(const std::string& path) : Library("cuDNN", path) {
#define THOR_RESOLVE(member, symbol, type) member = reinterpret_cast<decltype(member)>(find(#symbol));
    THOR_CUDNN_FUNCTIONS(THOR_RESOLVE)
#undef THOR_RESOLVE
    require(version(), 90000, cuda_version());
  }

  void check(Status status, std::string_view step) const {
    if (status != Status::Success) throw DeviceError("cuDNN", "{} failed with {}.", step, describe(status));
  }

#define THOR_DECLARE(member, symbol, type) std::add_pointer_t<type> member = nullptr;
  THOR_CUDNN_FUNCTIONS(THOR_DECLARE)
#undef THOR_DECLARE
  Handles<Handle> handles;
  std::mutex mutex;  ///< A handle serves one thread at a time.
};

Cudnn* open_cudnn() {
  return static_cast<Cudnn*>(open_library("cudnn", [](const std::string& path) { return new Cudnn(path); }));
}

constexpr Type type_of(Handle) { return Type::Handle; }
constexpr Type type_of(DataType) { return Type::DataType; }
constexpr Type type_of(int64_t) { return Type::Int64; }
constexpr Type type_of(float) { return Type::Float; }
constexpr Type type_of(double) { return Type::Double; }
constexpr Type type_of(void*) { return Type::Pointer; }
constexpr Type type_of(Mode) { return Type::Mode; }
constexpr Type type_of(Heuristic) { return Type::Heuristic; }

/// It is given its attributes, then finished, and only then read or used.
class Descriptor {
 public:
  Descriptor(const Cudnn& api, Kind kind) : api_(&api), state_(nullptr, api.destroy_descriptor) {
    void* made = nullptr;
    api.check(api.create_descriptor(kind, &made), "describing a convolution");
    state_.reset(made);
  }

  void* state() const { return state_.get(); }

  template <typename T>
  Descriptor& set(Attribute attribute, T value) {
    return set(attribute, type_of(value), 1, static_cast<const void*>(&value));
  }
  template <typename T>
  Descriptor& set(Attribute attribute, const std::vector<T>& values) {
    return set(attribute, type_of(T{}), std::ssize(values), static_cast<const void*>(values.data()));
  }
  Descriptor& link(Attribute attribute, const Descriptor& other) {
    void* linked = other.state();
    return set(attribute, Type::Descriptor, 1, static_cast<const void*>(&linked));
  }

  void finish() { api_->check(api_->finalize(state()), "describing a convolution"); }
  bool try_to_finish() { return api_->finalize(state()) == Status::Success; }

  /// Returns how many elements there are, which with no `room` is all that it does.
  int64_t get(Attribute attribute, Type type, int64_t room, void* elements) const {
    int64_t count = 0;
    api_->check(api_->get(state(), attribute, type, room, &count, elements), "choosing an engine");
    return count;
  }

  std::vector<Descriptor> get_descriptors(Attribute attribute, Kind kind, int64_t most) const {
    std::vector<Descriptor> found;
    std::vector<void*> states;
    while (std::ssize(found) < most) states.push_back(found.emplace_back(*api_, kind).state());
    const int64_t count = most > 0 ? get(attribute, Type::Descriptor, most, static_cast<void*>(states.data())) : 0;
    found.erase(found.begin() + std::min(count, most), found.end());
    return found;
  }

 private:
  Descriptor& set(Attribute attribute, Type type, int64_t count, const void* elements) {
    api_->check(api_->set(state(), attribute, type, count, elements), "describing a convolution");
    return *this;
  }

  const Cudnn* api_;
  std::unique_ptr<void, Status (*)(void*)> state_;
};

DataType data_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::F16 ? DataType::Half : DataType::BFloat16;
  return dtype == DType::F64 ? DataType::Double : DataType::Float;
}

bool is_allowed(Note note, const DenseConvolution& convolution) {
  switch (note) {
    case Note::Nondeterministic:
    case Note::NarrowsInputs:
    case Note::NarrowsSums: return false;
    case Note::TensorCore:
      return convolution.dtype != DType::F32 || convolution.fast_math;  // That would be TF32.
    // Transforms lose digits, and spread a NaN to results that do not depend on it.
    case Note::Fft:
    case Note::Winograd: return convolution.fast_math;
    default: return true;
  }
}

class Convolution final : public Function {
 public:
  Convolution(Cudnn& api, const Device& device, const DenseConvolution& convolution)
      : api_(api), handle_(api.handles.on(device, [&] { return create_handle(); })) {
    const std::scoped_lock lock(api_.mutex);
    describe_graph(convolution);
    if (!choose_plan(Heuristic::Quick, convolution) && !choose_plan(Heuristic::Fallback, convolution)) {
      throw DeviceError("cuDNN", "it has no deterministic engine for convolving {} {} with {} on this GPU. Upgrade it.",
                        convolution.dtype, convolution.input.shape, convolution.weight.shape);
    }
  }

  ~Convolution() override {
    while (!parts_.empty()) parts_.pop_back();
  }

  void launch(const Launch&, std::span<const uint64_t> parameters, StreamHandle stream) const override {
    const NvtxRange range("thor_cudnn_convolution");
    const auto data = [&](int slot) { return reinterpret_cast<void*>(parameters[slot]); };
    Descriptor pointers(api_, Kind::Pointers);
    pointers.set(Attribute::PointersIds, kTensorIds)
        .set(Attribute::PointersData, std::vector{data(0), data(1), data(2)});
    pointers.set(Attribute::PointersWorkspace, data(3)).finish();
    const std::scoped_lock lock(api_.mutex);
    api_.check(api_.set_stream(handle_, stream), "choosing a stream");
    api_.check(api_.execute(handle_, parts_.back().state(), pointers.state()), "a convolution");
  }

 private:
  Handle create_handle() const {
    Handle handle = nullptr;
    api_.check(api_.create(&handle), "starting");
    return handle;
  }

  Descriptor& add(Kind kind) { return parts_.emplace_back(api_, kind); }

  const Descriptor& describe(const DenseConvolution::Array& array, DType dtype, int64_t id) {
    Descriptor& tensor = add(Kind::Tensor);
    tensor.set(Attribute::TensorDataType, data_type(dtype)).set(Attribute::TensorShape, array.shape);
    tensor.set(Attribute::TensorStrides, array.strides).set(Attribute::TensorId, id);
    tensor.set(Attribute::TensorAlignment, int64_t{16}).finish();
    return tensor;
  }

  /// The number of groups follows from the shapes.
  void describe_graph(const DenseConvolution& convolution) {
    const auto& [dtype, attrs, input, weight, result, workspace_bytes, fast_math] = convolution;
    Descriptor& window = add(Kind::Convolution);
    window.set(Attribute::ConvolutionComputeType, data_type(accumulator_of(dtype)))
        .set(Attribute::ConvolutionMode, Mode::CrossCorrelation)
        .set(Attribute::ConvolutionRank, int64_t{std::ssize(attrs.strides)})
        .set(Attribute::ConvolutionBefore, attrs.before)
        .set(Attribute::ConvolutionAfter, attrs.after)
        .set(Attribute::ConvolutionDilations, attrs.dilations)
        .set(Attribute::ConvolutionStrides, attrs.strides)
        .finish();

    const std::array tensors = {&describe(input, dtype, kTensorIds[0]), &describe(weight, dtype, kTensorIds[1]),
                                &describe(result, dtype, kTensorIds[2])};
    Descriptor& operation = add(Kind::Operation);
    operation.link(Attribute::OperationInput, *tensors[0])
        .link(Attribute::OperationWeight, *tensors[1])
        .link(Attribute::OperationResult, *tensors[2])
        .link(Attribute::OperationConvolution, window);
    if (dtype == DType::F64) {
      operation.set(Attribute::OperationAlpha, 1.0).set(Attribute::OperationBeta, 0.0).finish();
    } else {
      operation.set(Attribute::OperationAlpha, 1.0F).set(Attribute::OperationBeta, 0.0F).finish();
    }
    add(Kind::Graph).link(Attribute::GraphOperations, operation).set(Attribute::GraphHandle, handle_).finish();
  }

  static bool keeps_the_numerics(const Descriptor& configuration, const DenseConvolution& convolution) {
    const auto engine = configuration.get_descriptors(Attribute::ConfigurationEngine, Kind::Engine, 1);
    std::vector<Note> notes(static_cast<size_t>(Note::Count));
    const int64_t count = engine.at(0).get(Attribute::EngineNotes, Type::Note, std::ssize(notes), notes.data());
    notes.resize(std::min<size_t>(count, notes.size()));
    return std::ranges::all_of(notes, [&](Note note) { return is_allowed(note, convolution); });
  }

  /// Takes the first fit in the heuristic's order and times nothing, so that every run takes the same engine.
  bool choose_plan(Heuristic mode, const DenseConvolution& convolution) {
    Descriptor heuristics(api_, Kind::Heuristics);
    heuristics.link(Attribute::HeuristicsGraph, parts_.back()).set(Attribute::HeuristicsMode, mode);
    if (!heuristics.try_to_finish()) return false;
    const int64_t count = heuristics.get(Attribute::HeuristicsResults, Type::Descriptor, 0, nullptr);
    for (Descriptor& configuration :
         heuristics.get_descriptors(Attribute::HeuristicsResults, Kind::Configuration, count)) {
      if (!keeps_the_numerics(configuration, convolution)) continue;
      Descriptor plan(api_, Kind::Plan);
      plan.set(Attribute::PlanHandle, handle_).link(Attribute::PlanConfiguration, configuration);
      if (!plan.try_to_finish()) continue;
      int64_t bytes = 0;
      plan.get(Attribute::PlanWorkspaceBytes, Type::Int64, 1, &bytes);
      if (bytes > convolution.workspace_bytes) continue;
      parts_.push_back(std::move(configuration));
      parts_.push_back(std::move(plan));
      return true;
    }
    return false;
  }

  Cudnn& api_;
  Handle handle_;
  std::deque<Descriptor> parts_;  ///< Each refers only to earlier ones, and the plan comes last.
};

}  // namespace

bool has_cudnn() { return open_cudnn() != nullptr; }

Stage cudnn_stage(const DenseConvolution& convolution, std::vector<Argument> arguments) {
  Cudnn* api = open_cudnn();
  ensure(api != nullptr, "a convolution was planned for cuDNN, which has gone");
  return library_stage("cudnnBackendExecute", std::move(arguments),
                       [=](Device& device) { return std::make_shared<Convolution>(*api, device, convolution); });
}

}  // namespace thor::cuda
