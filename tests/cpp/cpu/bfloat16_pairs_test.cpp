#include <string>
#include <vector>

#include "compiler.h"
#include "cpu/assumed_vendor.h"
#include "cpu/backend.h"
#include "cpu/device.h"
#include "harness.h"
#include "ir/interpreter.h"
#include "runtime/executable.h"
#include "runtime/host_hooks.h"

namespace thor::cpu {
namespace {

constexpr std::string_view kInstruction = "llvm.x86.avx512bf16.dpbf16ps.512";

/// What the instruction's manual says that it does, for numbers that are not subnormal.
constexpr std::string_view kDefinition = R"(
define internal <16 x float> @dot_pairs(<16 x float> %sum, <32 x i16> %a, <32 x i16> %b) nounwind
    "target-cpu"="x86-64-v4" "min-legal-vector-width"="512" {
  %a.pairs = bitcast <32 x i16> %a to <16 x i32>
  %b.pairs = bitcast <32 x i16> %b to <16 x i32>
  %a.high = and <16 x i32> %a.pairs, splat (i32 -65536)
  %b.high = and <16 x i32> %b.pairs, splat (i32 -65536)
  %a.low = shl <16 x i32> %a.pairs, splat (i32 16)
  %b.low = shl <16 x i32> %b.pairs, splat (i32 16)
  %a.odd = bitcast <16 x i32> %a.high to <16 x float>
  %b.odd = bitcast <16 x i32> %b.high to <16 x float>
  %a.even = bitcast <16 x i32> %a.low to <16 x float>
  %b.even = bitcast <16 x i32> %b.low to <16 x float>
  %odd = fmul <16 x float> %a.odd, %b.odd
  %even = fmul <16 x float> %a.even, %b.even
  %half = fadd <16 x float> %sum, %odd
  %whole = fadd <16 x float> %half, %even
  ret <16 x float> %whole
}
)";

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
}

/// The same kernel, for any processor with AVX-512.
std::string without_the_instruction(std::string source) {
  const size_t declaration = source.rfind("declare", source.rfind(kInstruction));
  source.erase(declaration, source.find('\n', declaration) - declaration);
  replace_all(source, kInstruction, "dot_pairs");
  replace_all(source, "x bfloat>", "x i16>");
  replace_all(source, "+avx512bf16", "");
  return source + std::string(kDefinition);
}

/// Small whole numbers, whose sums of products are exact in any order.
std::vector<uint16_t> numbers(Dim count, Dim period) {
  std::vector<uint16_t> bits(count);
  for (Dim k = 0; k < count; ++k) bits[k] = Scalar::from_int(DType::BF16, k * k % period - 3).bits;
  return bits;
}

TEST(bfloat16_is_multiplied_in_pairs_on_amd) {
  host_hooks().locate_library = [](std::string_view) { return THOR_LLVMLITE; };
  constexpr Dim kRows = 13;
  constexpr Dim kDepth = 850;
  constexpr Dim kColumns = 83;
  for (const Strides& strides : {Strides{kColumns, 1}, Strides{1, kDepth}}) {
    Graph graph;
    const NodeId left = graph.input({DType::BF16, {kRows, kDepth}}, {kDepth, 1});
    const NodeId right = graph.input({DType::BF16, {kDepth, kColumns}}, strides);
    graph.add_output(graph.contract(left, right, {0, ~0}, {~0, 1}), {kColumns, 1});
    const AssumedVendor amd(true);
    Plan plan = make_plan(graph, backend(Isa::Avx512), {});
    std::string& source = plan.kernels.at(0).schedule.stages.at(0).source;
    CHECK(source.find(kInstruction) != std::string::npos);
    CHECK(!plan.backend->compile(source).empty());
    if (host_isa() != Isa::Avx512) continue;

    source = without_the_instruction(source);
    std::vector<uint16_t> a = numbers(kRows * kDepth, 7);
    std::vector<uint16_t> b = numbers(kDepth * kColumns, 11);
    std::vector<uint16_t> actual(kRows * kColumns);
    std::vector<uint16_t> expected(actual.size());
    const std::vector<void*> inputs{a.data(), b.data()};
    Executable(plan, device()).run(inputs, std::vector<void*>{actual.data()});
    interpret(graph, inputs, std::vector<void*>{expected.data()});
    CHECK_EQ(actual, expected);
  }
}

}  // namespace
}  // namespace thor::cpu
