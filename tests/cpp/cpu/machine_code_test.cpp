#include <array>
#include <cfenv>
#include <cstring>
#include <limits>

#include "cpu/device.h"
#include "cpu/llvm_compiler.h"
#include "cpu/object_loader.h"
#include "harness.h"
#include "runtime/host_hooks.h"
#include "support/error.h"

namespace thor::cpu {
namespace {

/// Has a constant pool, a table and a call to libm.
constexpr std::string_view kRelocated = R"(
@table = private constant [3 x double] [double 10.0, double 20.0, double 30.0]
declare double @cbrt(double)
define double @f(double %x, i64 %i) nounwind {
  %root = call double @cbrt(double %x)
  %place = getelementptr double, ptr @table, i64 %i
  %entry = load double, ptr %place
  %scaled = fmul double %root, 0x3FF3C0CA428C59FB
  %sum = fadd double %scaled, %entry
  ret double %sum
})";
constexpr double kScale = 0x1.3C0CA428C59FBp0;

/// data[task] += parameter, by way of the scratch memory.
constexpr std::string_view kAddThroughScratch = R"(
define void @add(ptr %parameters, i64 %begin, i64 %end, ptr %scratch) nounwind {
entry:
  %data = load ptr, ptr %parameters
  %slot = getelementptr i64, ptr %parameters, i64 1
  %amount = load double, ptr %slot
  br label %loop
loop:
  %task = phi i64 [%begin, %entry], [%next, %loop]
  %place = getelementptr double, ptr %data, i64 %task
  %old = load double, ptr %place
  store volatile double %old, ptr %scratch
  %kept = load volatile double, ptr %scratch
  %new = fadd double %kept, %amount
  store double %new, ptr %place
  %next = add i64 %task, 1
  %more = icmp slt i64 %next, %end
  br i1 %more, label %loop, label %done
done:
  ret void
})";

std::string compile(std::string_view source, Isa isa = host_isa()) {
  host_hooks().locate_library = [](std::string_view) { return THOR_LLVMLITE; };
  return compile_llvm(source, isa);
}

void add(std::vector<double>& data, double amount, Launch launch) {
  static const auto kKernel = device().load(compile(kAddThroughScratch), "add");
  std::array<uint64_t, 2> parameters{reinterpret_cast<uintptr_t>(data.data())};
  std::memcpy(&parameters[1], &amount, sizeof amount);
  launch.tasks = std::ssize(data);
  kKernel->launch(launch, parameters, nullptr);
}

template <typename T>
T read(const Image& image, int64_t offset) {
  T value{};
  CHECK(image.bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset) == sizeof value);
  return value;
}

}  // namespace

TEST(loaded_code_reaches_its_constants_and_libm) {
  const LoadedImage code(link_object(compile(kRelocated), "f"));
  CHECK_EQ(code.entry<double(double, int64_t)>()(8, 2), 2 * kScale + 30);
}

TEST(every_level_compiles_and_links_on_any_host) {
  for (const Isa isa : {Isa::Sse4, Isa::Avx2, Isa::Avx512, Isa::Neon}) {
    const std::string object = compile(kRelocated, isa);
    CHECK_EQ(static_cast<uint8_t>(object[18]), isa == Isa::Neon ? 183 : 62);  // e_machine.
    CHECK(link_object(object, "f").bytes.find({reinterpret_cast<const char*>(&kScale), 8}) != std::string::npos);
  }
}

TEST(aarch64_addresses_and_calls_are_encoded_across_pages) {
  const Image image = link_object(compile(R"(
@padded = private constant {[20000 x i8], double} {[20000 x i8] zeroinitializer, double 2.5}
declare double @cbrt(double)
define double @f() nounwind {
  %x = load volatile double, ptr getelementptr (i8, ptr @padded, i64 20000)
  %root = tail call double @cbrt(double %x)
  ret double %root
})",
                                          Isa::Neon),
                                  "f");
  const auto [adrp, ldr, branch] = read<std::array<uint32_t, 3>>(image, 0);
  CHECK(image.entry == 0 && (adrp & 0x9F00'0000) == 0x9000'0000 && ldr >> 22 == 0x3F5 && branch >> 26 == 5);
  const int64_t page = (((adrp >> 5) & 0x7FFFF) << 2) | ((adrp >> 29) & 3);
  CHECK_EQ(read<double>(image, page * 4096 + ((ldr >> 10) & 0xFFF) * 8), 2.5);
  const int64_t stub = 8 + (branch & 0x03FF'FFFF) * 4;
  CHECK_EQ(read<double (*)(double)>(image, stub + 8)(8), 2.0);
}

TEST(a_damaged_object_is_refused_or_linked_within_bounds) {
  const std::string object = compile(kRelocated);
  int refused = 0;
  for (size_t at = 0; at < object.size(); ++at) {
    CHECK_THROWS(InternalError, "object file", link_object(object.substr(0, at), "f"));
    std::string damaged = object;
    damaged[at] = static_cast<char>(~damaged[at]);
    try {
      const Image image = link_object(damaged, "f");
      CHECK(image.entry <= image.bytes.size());
    } catch (const InternalError&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST(what_cannot_be_compiled_or_linked_is_named) {
  CHECK_THROWS(InternalError, "LLVM rejected", compile("define oops"));
  CHECK_THROWS(InternalError, "dominate",
               compile("define i8 @f() {\n%a = add i8 %b, 1\n%b = add i8 %a, 1\nret i8 %a}"));
  CHECK_THROWS(InternalError, "does not define g", link_object(compile(kRelocated), "g"));
  CHECK_THROWS(InternalError, "writable", link_object(compile("@counter = global i32 1"), "f"));
  CHECK_THROWS(InternalError, "calls absent",
               link_object(compile("declare void @absent()\ndefine void @f() {\ncall void @absent()\nret void}"), "f"));
}

TEST(each_thread_has_its_own_scratch) {
  std::vector<double> data(200'000);
  for (size_t index = 0; index < data.size(); ++index) data[index] = static_cast<double>(index);
  for (const bool parallel : {false, true}) {
    for (const int64_t bytes : {8, 1 << 20}) add(data, 1, {.scratch_bytes = bytes, .parallel = parallel});
  }
  for (size_t index = 0; index < data.size(); ++index) CHECK(data[index] == static_cast<double>(index + 4));
}

TEST(kernels_ignore_and_restore_the_callers_float_mode) {
  constexpr double kTiny = std::numeric_limits<double>::denorm_min();
  for (const bool parallel : {false, true}) {
    std::vector<double> data = {1, kTiny};
    add(data, 0, {.scratch_bytes = 8});
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);  // Flush subnormal results and inputs to zero.
#endif
    add(data, kTiny, {.scratch_bytes = 8, .parallel = parallel});
    const volatile double one = 1;
    const volatile double rounded = one + 1e-30;
    std::fesetenv(FE_DFL_ENV);
    CHECK(rounded > 1);
    CHECK_EQ(data, std::vector<double>{1, 2 * kTiny});
  }
}

}  // namespace thor::cpu
