#include "cpu/guard_pages.h"

#include <array>
#include <csignal>

#include "cpu/device.h"
#include "harness.h"
#include "runtime/host_hooks.h"
#include "sandbox.h"
#include "support/error.h"

namespace thor::testing {
namespace {

constexpr int64_t kProbedBytes = 192;

/// Reads a byte, and changes it if asked. The parameters are a buffer (null for the scratch), an offset and that flag.
constexpr std::string_view kProbe = R"(
define void @probe(ptr %parameters, i64 %begin, i64 %end, ptr %scratch) nounwind {
  %slots = load <3 x i64>, ptr %parameters, align 8
  %address = extractelement <3 x i64> %slots, i32 0
  %offset = extractelement <3 x i64> %slots, i32 1
  %flag = extractelement <3 x i64> %slots, i32 2
  %buffer = inttoptr i64 %address to ptr
  %is_null = icmp eq i64 %address, 0
  %base = select i1 %is_null, ptr %scratch, ptr %buffer
  %place = getelementptr i8, ptr %base, i64 %offset
  %byte = load volatile i8, ptr %place
  %writes = icmp ne i64 %flag, 0
  br i1 %writes, label %write, label %done
write:
  store i8 7, ptr %place
  br label %done
done:
  ret void
})";

constexpr Argument kInput{Argument::Kind::Buffer, 0};
constexpr Argument kResult{Argument::Kind::Buffer, 1};
constexpr std::array<Argument, 5> kPlaces{
    {kInput, kResult, {Argument::Kind::Buffer, 2}, {Argument::Kind::Workspace}, {Argument::Kind::Literal}}};

/// Gives the result.
std::array<uint8_t, kProbedBytes> probe(Argument place, int64_t offset, bool writes) {
  host_hooks().locate_library = [](std::string_view) { return THOR_LLVMLITE; };
  const TemporaryDirectory cache;
  const Setting setting("THOR_CACHE_DIR", cache.path());
  const TensorType type{DType::U8, {kProbedBytes}};
  Graph graph;
  graph.input(type, {1});
  using Role = PlannedBuffer::Role;
  Plan plan{.backend = &cpu::device().backend(),
            .buffers = {{Role::Input, 0, type}, {Role::Output, 0, type}, {Role::Temporary, 0, type}}};
  const Stage stage{.entry = "probe",
                    .source = std::string(kProbe),
                    .arguments = {place, {.value = offset}, {.value = writes ? 1 : 0}},
                    .launch = {.scratch_bytes = kProbedBytes}};
  plan.kernels.push_back({.schedule = {{stage}, kProbedBytes}});
  std::array<uint8_t, kProbedBytes> input{};
  std::array<uint8_t, kProbedBytes> result{};
  cpu::run_between_guard_pages(graph, plan, std::array<void*, 1>{&input}, std::array<void*, 1>{&result});
  return result;
}

bool faults(Argument place, int64_t offset, bool writes = false) {
  const TemporaryDirectory leftovers;
  return succeeds_in_child([&] {
    const Setting temporary("TMPDIR", leftovers.path());
    std::signal(SIGSEGV, [](int) { _exit(0); });
    probe(place, offset, writes);
    return false;
  });
}

}  // namespace

TEST(a_guarded_kernel_may_use_each_buffer_from_its_first_byte_to_its_last) {
  for (const Argument& place : kPlaces) {
    probe(place, 0, false);
    probe(place, kProbedBytes - 1, false);
  }
  const auto result = probe(kResult, 5, true);
  CHECK(result[5] == 7 && result[6] == 0xFF);
}

TEST(reading_one_byte_outside_any_buffer_is_a_fault) {
  for (const Argument& place : kPlaces) {
    CHECK(faults(place, -1));
    CHECK(faults(place, kProbedBytes));
  }
}

TEST(writing_to_an_input_or_beside_a_buffer_is_found) {
  CHECK(faults(kInput, 0, true));
  for (const Argument& place : std::span(kPlaces).subspan(1))
    CHECK_THROWS(InternalError, "wrote outside", probe(place, kProbedBytes, true));
}

}  // namespace thor::testing
