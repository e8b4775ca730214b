#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace thor::emulator {

enum class Space : uint8_t { Generic, Global, Constant, Shared, Local, Parameter, Register };

/// The first four kinds are held as integers.
enum class Kind : uint8_t { Predicate, Bits, Unsigned, Signed, F32, F64, F16, BF16, TF32, E4M3, E5M2 };

struct Type {
  Kind kind = Kind::Bits;
  uint8_t bytes = 4;
  bool paired = false;  ///< Two numbers in one register, as in `f16x2`.

  bool is_float() const { return kind >= Kind::F32; }
  bool is_narrow_float() const { return kind >= Kind::F16; }
  int element_bytes() const { return paired ? bytes / 2 : bytes; }
};

inline constexpr Type kPredicate{Kind::Predicate, 4};
inline constexpr Type kWord{Kind::Unsigned, 4};
inline constexpr Type kDouble{Kind::F64, 8};

std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

}  // namespace thor::emulator
