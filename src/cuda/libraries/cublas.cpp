#include "cuda/libraries/cublas.h"

#include <algorithm>
#include <type_traits>

#include "cuda/libraries/cublas_api.h"
#include "cuda/libraries/library.h"
#include "cuda/libraries/plain_product.h"
#include "cuda/runtime/nvtx.h"
#include "support/error.h"

namespace thor::cuda {

using namespace cublas;

namespace {

// Smaller or thinner products are bound by the launch or by memory, where the library has nothing to add.
constexpr double kFewestProducts = 512.0 * 512 * 512;
constexpr Dim kShortestSide = 64;
constexpr Dim kLargestBatch = 65535;
constexpr uint64_t kWorkspaceBytes = 32 << 20;  // What NVIDIA recommends from sm_90 on.

struct Cublas final : Library {
  explicit Cublas(const std::string& path) : Library("cuBLASLt", path) {
#define THOR_RESOLVE(member, symbol, type) member = reinterpret_cast<decltype(member)>(find(#symbol));
    THOR_CUBLAS_FUNCTIONS(THOR_RESOLVE)
#undef THOR_RESOLVE
    require(version(), 120000, cuda_version());
  }

  void check(Status status, std::string_view step) const {
    if (status != Status::Success) throw DeviceError("cuBLASLt", "{} failed with {}.", step, describe(status));
  }

#define THOR_DECLARE(member, symbol, type) std::add_pointer_t<type> member = nullptr;
  THOR_CUBLAS_FUNCTIONS(THOR_DECLARE)
#undef THOR_DECLARE
  Handles<Handle> handles;
};

template <typename Descriptor>
using Owned = std::unique_ptr<std::remove_pointer_t<Descriptor>, Status (*)(Descriptor)>;

DataType data_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::F16 ? DataType::Half : DataType::BFloat16;
  return dtype == DType::F64 ? DataType::Double : DataType::Float;
}

class Multiplication final : public Function {
 public:
  Multiplication(Cublas& api, const Device& device, const PlainProduct& product, bool fast_math)
      : api_(api),
        product_(product),
        handle_(api.handles.on(device, [&] { return create_handle(); })),
        operation_(describe_operation(fast_math)),
        a_(describe(product.a)),
        b_(describe(product.b)),
        result_(describe(product.result)),
        algorithm_(choose_algorithm()) {}

  /// The parameters are the three buffers and the workspace.
  void launch(const Launch&, std::span<const uint64_t> parameters, StreamHandle stream) const override {
    const NvtxRange range("thor_cublas_product");
    static constexpr std::array<double, 2> kDoubles = {0, 1};
    static constexpr std::array<float, 2> kFloats = {0, 1};
    const auto scale = [&](int value) -> const void* {
      return product_.dtype == DType::F64 ? static_cast<const void*>(&kDoubles[value]) : &kFloats[value];
    };
    const auto data = [&](int slot, Dim start) {
      return reinterpret_cast<void*>(parameters[slot] + start * size_of(product_.dtype));
    };
    void* result = data(2, product_.result.start);
    api_.check(api_.multiply(handle_, operation_.get(), scale(1), data(0, product_.a.start), a_.get(),
                             data(1, product_.b.start), b_.get(), scale(0), result, result_.get(), result,
                             result_.get(), &algorithm_, data(3, 0), kWorkspaceBytes, stream),
               "a matrix product");
  }

 private:
  template <typename Setter, typename Descriptor, typename Attribute, typename Value>
  void set(Setter setter, const Descriptor& descriptor, Attribute attribute, Value value) const {
    api_.check(setter(descriptor.get(), attribute, &value, sizeof value), "describing a matrix product");
  }

  Handle create_handle() const {
    Handle handle = nullptr;
    api_.check(api_.create(&handle), "starting");
    return handle;
  }

  Owned<Operation> describe_operation(bool fast_math) const {
    ComputeType compute = product_.dtype == DType::F64 ? ComputeType::Double : ComputeType::Float;
    if (fast_math && product_.dtype == DType::F32) compute = ComputeType::TensorFloat;
    Operation made = nullptr;
    api_.check(api_.create_operation(&made, compute, data_type(accumulator_of(product_.dtype))),
               "describing a matrix product");
    Owned<Operation> operation(made, api_.destroy_operation);
    const auto transpose = [](const Matrix& matrix) { return matrix.transposed ? Transpose::Yes : Transpose::No; };
    set(api_.set_operation, operation, OperationAttribute::TransposeA, transpose(product_.a));
    set(api_.set_operation, operation, OperationAttribute::TransposeB, transpose(product_.b));
    return operation;
  }

  Owned<Layout> describe(const Matrix& matrix) const {
    Layout made = nullptr;
    api_.check(api_.create_layout(&made, data_type(product_.dtype), matrix.rows, matrix.columns, matrix.column_stride),
               "describing a matrix");
    Owned<Layout> layout(made, api_.destroy_layout);
    set(api_.set_layout, layout, LayoutAttribute::BatchCount, static_cast<int32_t>(product_.batch));
    set(api_.set_layout, layout, LayoutAttribute::BatchStride, int64_t{matrix.batch_stride});
    return layout;
  }

  /// By the library's heuristic and never by timing, so that every run takes the same one.
  Algorithm choose_algorithm() const {
    Preference made = nullptr;
    api_.check(api_.create_preference(&made), "describing a matrix product");
    const Owned<Preference> preference(made, api_.destroy_preference);
    const auto prefer = [&](PreferenceAttribute attribute, auto value) {
      set(api_.set_preference, preference, attribute, value);
    };
    prefer(PreferenceAttribute::WorkspaceBytes, kWorkspaceBytes);
    prefer(PreferenceAttribute::SplitSums, SplitSums::InComputeType);  // The other ways round partial sums to halves.
    prefer(PreferenceAttribute::AlignmentA, static_cast<uint32_t>(product_.a.alignment));
    prefer(PreferenceAttribute::AlignmentB, static_cast<uint32_t>(product_.b.alignment));
    prefer(PreferenceAttribute::AlignmentC, static_cast<uint32_t>(product_.result.alignment));
    prefer(PreferenceAttribute::AlignmentD, static_cast<uint32_t>(product_.result.alignment));
    Suggestion best{};
    int count = 0;
    api_.check(api_.suggest(handle_, operation_.get(), a_.get(), b_.get(), result_.get(), result_.get(), made, 1, &best,
                            &count),
               "choosing an algorithm");
    if (count == 0) {
      throw DeviceError("cuBLASLt", "it has no algorithm for a {} x {} x {} product of {} on this GPU. Upgrade it.",
                        product_.result.rows, product_.summed(), product_.result.columns, product_.dtype);
    }
    return best.algorithm;
  }

  const Cublas& api_;
  PlainProduct product_;
  Handle handle_;
  Owned<Operation> operation_;
  Owned<Layout> a_;
  Owned<Layout> b_;
  Owned<Layout> result_;
  Algorithm algorithm_;
};

bool is_large(const PlainProduct& product) {
  const Matrix& result = product.result;
  return std::min({result.rows, result.columns, product.summed()}) >= kShortestSide && product.batch <= kLargestBatch &&
         static_cast<double>(product.batch * result.rows * result.columns) * product.summed() >= kFewestProducts;
}

}  // namespace

std::optional<Schedule> schedule_with_cublas(const kernel::Nest& nest, const CompileOptions& options) {
  const std::optional<PlainProduct> product = find_plain_product(nest);
  if (!product || !is_large(*product)) return std::nullopt;
  auto* api = static_cast<Cublas*>(open_library("cublasLt", [](const std::string& path) { return new Cublas(path); }));
  if (!api) return std::nullopt;
  using Kind = Argument::Kind;
  const Stage call = library_stage(
      "cublasLtMatmul",
      {{Kind::Buffer, product->a.buffer},
       {Kind::Buffer, product->b.buffer},
       {Kind::Buffer, product->result.buffer},
       {Kind::Workspace}},
      [=](Device& device) { return std::make_shared<Multiplication>(*api, device, *product, options.fast_math); });
  return Schedule{{call}, kWorkspaceBytes, "cuBLASLt"};
}

}  // namespace thor::cuda
