#include "cpu/isa.h"

#include <array>
#include <vector>

#include "cpu/assumed_vendor.h"
#include "runtime/system.h"
#include "support/error.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace thor::cpu {
namespace {

struct IsaInfo {
  std::string_view name;
  int vector_bytes;
  kernel::Features features;
};

/// Indexed by `Isa`.
constexpr auto kIsas = std::to_array<IsaInfo>({
    {"x86-64-v2", 16, {}},
    {"x86-64-v3", 32, {.fma = true, .float16_conversion = true}},
    {"x86-64-v4", 64, {.fma = true, .float16_conversion = true, .avx512 = true}},
    {"aarch64", 16, {.fma = true, .float16_conversion = true}},
});

#ifdef __x86_64__

struct Cpuid {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  explicit Cpuid(unsigned leaf) { __get_cpuid_count(leaf, 0, &eax, &ebx, &ecx, &edx); }
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// The registers that the operating system saves when it switches threads.
unsigned saved_registers() {
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

/// The levels of the x86-64 psABI that this machine runs, lowest first.
std::vector<Isa> supported_isas() {
  constexpr unsigned kAvxRegisters = 0x06;
  constexpr unsigned kAvx512Registers = 0xE6;
  const Cpuid basic(1);
  const Cpuid structured(7);
  const Cpuid extended(0x80000001);
  if (!has_all(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) ||
      !has_all(extended.ecx, bit_LAHF_LM)) {
    return {};
  }
  if (!has_all(basic.ecx, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE) ||
      !has_all(structured.ebx, bit_AVX2 | bit_BMI | bit_BMI2) || !has_all(extended.ecx, bit_LZCNT) ||
      !has_all(saved_registers(), kAvxRegisters)) {
    return {Isa::Sse4};
  }
  if (!has_all(structured.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) ||
      !has_all(saved_registers(), kAvx512Registers)) {
    return {Isa::Sse4, Isa::Avx2};
  }
  return {Isa::Sse4, Isa::Avx2, Isa::Avx512};
}

#elif defined(__aarch64__)

std::vector<Isa> supported_isas() { return {Isa::Neon}; }

#else
#error "Thor runs on x86-64 and aarch64."
#endif

}  // namespace

Isa choose_isa(std::string_view setting, const std::vector<Isa>& supported) {
  if (supported.empty()) throw DeviceError("cpu", "this processor lacks SSE4.2. Thor needs x86-64-v2 or later.");
  if (setting.empty()) return supported.back();
  const std::optional<Isa> wanted = parse_isa(setting);
  for (const Isa isa : supported) {
    if (isa == wanted) return isa;
  }
  throw ValueError("THOR_CPU_ISA", "'{}' is not a level that {}. Unset it, or choose from: {}.", setting,
                   wanted ? "this machine runs" : "Thor knows", join(supported));
}

Isa host_isa() {
  static const Isa chosen = choose_isa(environment("THOR_CPU_ISA"), supported_isas());
  return chosen;
}

Isa best_isa() { return choose_isa("", supported_isas()); }

bool host_is_amd() {
  if (AssumedVendor* const vendor = AssumedVendor::current()) return vendor->answer_is_amd();
#ifdef __x86_64__
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

bool prefers_bfloat16_pairs([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  // AMD's cores run it as often as a float32 multiplication. Intel's keep their bfloat16 speed for AMX.
  return isa == Isa::Avx512 && host_is_amd() &&
         (AssumedVendor::current() != nullptr || __builtin_cpu_supports("avx512bf16"));
#else
  return false;
#endif
}

std::string to_string(Isa isa) { return std::string(kIsas[static_cast<size_t>(isa)].name); }

std::optional<Isa> parse_isa(std::string_view name) {
  for (size_t index = 0; index < kIsas.size(); ++index) {
    if (kIsas[index].name == name) return static_cast<Isa>(index);
  }
  return std::nullopt;
}

int vector_bytes(Isa isa) { return kIsas[static_cast<size_t>(isa)].vector_bytes; }

kernel::Features features(Isa isa) { return kIsas[static_cast<size_t>(isa)].features; }

}  // namespace thor::cpu
