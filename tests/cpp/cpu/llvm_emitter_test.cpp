#include "cpu/llvm_emitter.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <numeric>

#include "cpu/llvm_compiler.h"
#include "cpu/object_loader.h"
#include "harness.h"
#include "kernel/elementwise.h"
#include "runtime/host_hooks.h"

namespace thor::cpu {
namespace {

using kernel::Builder;
using kernel::Opcode;
using kernel::Value;

constexpr std::array kLevels{Isa::Sse4, Isa::Avx2, Isa::Avx512, Isa::Neon};

std::vector<Isa> runnable_levels() {
  if (host_isa() == Isa::Neon) return {Isa::Neon};
  return {kLevels.begin(), kLevels.begin() + static_cast<int>(host_isa()) + 1};
}

/// Linking fails if the code calls anything outside the C library.
Image link(Builder& builder, Isa isa) {
  host_hooks().locate_library = [](std::string_view) { return THOR_LLVMLITE; };
  return link_object(compile_llvm(emit_llvm(builder.finish("k", 4), isa), isa), "k");
}

uint64_t address(const void* data) { return reinterpret_cast<uintptr_t>(data); }

void run(Builder& builder, Isa isa, std::array<uint64_t, 4> parameters) {
  const LoadedImage code(link(builder, isa));
  code.entry<void(const uint64_t*, int64_t, int64_t, void*)>()(parameters.data(), 0, 1, nullptr);
}

/// Zeroed memory that ends where an inaccessible page begins.
template <typename T>
class Guarded {
 public:
  explicit Guarded(size_t count) : count_(count) { CHECK(mprotect(pages_ + page_, page_, PROT_NONE) == 0); }
  ~Guarded() { munmap(pages_, 2 * page_); }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  T* begin() const { return end() - count_; }
  T* end() const { return reinterpret_cast<T*>(pages_ + page_); }

 private:
  size_t count_;
  size_t page_ = sysconf(_SC_PAGESIZE);
  char* pages_ =
      static_cast<char*>(mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

template <typename T>
void check_masked_copy(Isa isa, DType dtype, int lanes, bool indexed) {
  const int live = lanes - 3;
  const Guarded<T> from(live);
  const Guarded<T> to(live);
  std::iota(from.begin(), from.end(), 1);
  std::vector<T> loaded(lanes, 99);

  Builder b(features(isa));
  const Value lane = b.ramp({DType::I32, lanes});
  const Value mask = b.less(lane, b.parameter(3, DType::I32));
  const Value offset = indexed ? lane : b.integer(0);
  const Value value = b.load(b.buffer(0, dtype, kernel::kReadOnly), offset, lanes, mask);
  b.store(b.buffer(1, dtype, kernel::kWritable), offset, value, mask);
  b.store(b.buffer(2, dtype, kernel::kWritable), b.integer(0), value);
  run(b, isa, {address(from.begin()), address(to.begin()), address(loaded.data()), static_cast<uint64_t>(live)});

  std::vector<T> expected(from.begin(), from.end());
  CHECK_EQ(std::vector<T>(to.begin(), to.end()), expected);
  expected.resize(lanes);
  CHECK_EQ(loaded, expected);
}

/// Stores every elementwise operation and cast of `dtype`.
void build_all_operations(Builder& b, DType dtype, int lanes) {
  int64_t offset = 0;
  const auto load = [&](DType type) {
    return b.load(b.buffer(0, type, kernel::kReadOnly), b.integer(offset++), lanes);
  };
  const auto store = [&](Op op, DType result, const std::vector<Value>& operands) {
    b.store(b.buffer(1, result, kernel::kWritable), b.integer(offset += lanes), elementwise(b, op, result, operands));
  };
  for (size_t to = 0; to < kRealDTypes; ++to) store(Op::Cast, static_cast<DType>(to), {load(dtype)});
  for (const OpInfo& op : kOps) {
    if (op.result == ResultRule::Given || (op.accepts & kind_set(info(dtype).kind)) == 0) continue;
    if (op.op == Op::Threefry && dtype != DType::U64) continue;
    if (is_narrow_float(dtype) && op.op > Op::Exp) continue;  // They are float32's.
    std::vector<Value> operands(op.arity);
    for (Value& operand : operands) operand = load(dtype);
    if (op.op == Op::Where) operands[0] = load(DType::Bool);
    store(op.op, op.result == ResultRule::Bool ? DType::Bool : dtype, operands);
  }
}

}  // namespace

TEST(every_operation_compiles_for_every_level_without_compiler_helpers) {
  for (const Isa isa : kLevels) {
    for (size_t k = 0; k < kRealDTypes; ++k) {
      Builder b(features(isa));
      for (const int lanes : {1, 4}) build_all_operations(b, static_cast<DType>(k), lanes);
      CHECK(!link(b, isa).bytes.empty());
    }
  }
}

TEST(masked_lanes_touch_no_memory_and_load_zero) {
  for (const Isa isa : runnable_levels()) {
    for (const int lanes : {4, 48}) {
      for (const bool indexed : {false, true}) {
        check_masked_copy<uint8_t>(isa, DType::U8, lanes, indexed);
        check_masked_copy<int32_t>(isa, DType::I32, lanes, indexed);
        check_masked_copy<int64_t>(isa, DType::I64, lanes, indexed);
      }
    }
  }
}

TEST(a_streamed_store_reaches_aligned_and_unaligned_memory) {
  for (const Isa isa : runnable_levels()) {
    alignas(64) std::array<int32_t, 65> out{};
    Builder b(features(isa));
    for (const int offset : {0, 33})
      b.stream(b.buffer(0, DType::I32, kernel::kWritable), b.integer(offset), b.ramp({DType::I32, 32}));
    run(b, isa, {address(out.data())});
    for (int k = 0; k < 65; ++k) CHECK_EQ(out[k], k == 32 ? 0 : k % 33);
  }
}

TEST(a_routine_sees_the_values_and_buffers_around_it) {
  for (const Isa isa : runnable_levels()) {
    std::array<int64_t, 12> out{};
    Builder b(features(isa));
    b.loop(b.integer(0), b.parameter(1, DType::I64), b.integer(4), [&](Value first) {
      const Value lanes = b.add(first, b.ramp({DType::I64, 4}));
      b.routine([&] { b.store(b.buffer(0, DType::I64, kernel::kWritable), first, b.mul(lanes, lanes)); });
    });
    run(b, isa, {address(out.data()), 12});
    for (int64_t k = 0; k < 12; ++k) CHECK_EQ(out[k], k * k);
  }
}

TEST(the_first_fault_is_the_one_recorded) {
  for (const Isa isa : runnable_levels()) {
    std::array<int64_t, 3> status{};
    Builder b(features(isa));
    const Value index = b.mul(b.ramp({DType::I32, 24}), b.parameter(1, DType::I32));
    for (const int extent : {100, 41, 5}) {
      const Value limit = b.integer(extent, DType::I32);
      b.fault(b.buffer(0, DType::I64, kernel::kWritable), b.apply(Opcode::Le, {limit, index}), index, limit);
    }
    run(b, isa, {address(status.data()), 2});
    CHECK(status == std::array<int64_t, 3>{1, 42, 41});
  }
}

}  // namespace thor::cpu
