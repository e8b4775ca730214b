#include "ptx/types.h"

#include <utility>

namespace thor::emulator {

std::optional<Type> type_named(std::string_view name) {
  using enum Kind;
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", {Bits, 4}},        {"f32", {F32, 4}},           {"s32", {Signed, 4}},        {"u32", {Unsigned, 4}},
      {"b64", {Bits, 8}},        {"f64", {F64, 8}},           {"s64", {Signed, 8}},        {"u64", {Unsigned, 8}},
      {"b16", {Bits, 2}},        {"f16", {F16, 2}},           {"s16", {Signed, 2}},        {"u16", {Unsigned, 2}},
      {"b8", {Bits, 1}},         {"pred", kPredicate},        {"s8", {Signed, 1}},         {"u8", {Unsigned, 1}},
      {"bf16", {BF16, 2}},       {"tf32", {TF32, 4}},         {"e4m3", {E4M3, 1}},         {"e5m2", {E5M2, 1}},
      {"f16x2", {F16, 4, true}}, {"bf16x2", {BF16, 4, true}}, {"e4m3x2", {E4M3, 2, true}}, {"e5m2x2", {E5M2, 2, true}},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

std::optional<Space> space_named(std::string_view name) {
  using enum Space;
  static constexpr std::pair<std::string_view, Space> kSpaces[] = {
      {"reg", Register},    {"global", Global},          {"const", Constant},
      {"shared", Shared},   {"shared::cta", Shared},     {"local", Local},
      {"param", Parameter}, {"param::entry", Parameter}, {"param::func", Parameter},
  };
  for (const auto& [spelling, space] : kSpaces) {
    if (spelling == name) return space;
  }
  return std::nullopt;
}

}  // namespace thor::emulator
