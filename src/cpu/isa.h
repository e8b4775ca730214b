#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/kernel.h"

namespace thor::cpu {

enum class Isa : uint8_t { Sse4, Avx2, Avx512, Neon };

inline constexpr int kCacheLine = 64;

/// The best level that this processor runs, or the one that `THOR_CPU_ISA` names. Chosen at first use.
Isa host_isa();
Isa best_isa();  ///< Whatever `THOR_CPU_ISA` says.
bool host_is_amd();
/// Whether products of bfloat16 should use `Native::DotPairs`.
bool prefers_bfloat16_pairs(Isa isa);

/// The level that `setting` names, or if it is empty the last of `supported`.
Isa choose_isa(std::string_view setting, const std::vector<Isa>& supported);

std::string to_string(Isa isa);  ///< `x86-64-v2`, `x86-64-v3`, `x86-64-v4` or `aarch64`.
std::optional<Isa> parse_isa(std::string_view name);
int vector_bytes(Isa isa);
kernel::Features features(Isa isa);

}  // namespace thor::cpu
