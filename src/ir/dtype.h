#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace thor {

/// Complex values exist only at the edges of a graph: no kernel sees one.
// clang-format off
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, F8E4M3, F8E5M2, C64, C128 };
// clang-format on
enum class DTypeKind : uint8_t { Bool, Signed, Unsigned, Float, Complex };

struct DTypeInfo {
  std::string_view name;  ///< As NumPy spells it.
  std::string_view short_name;
  DTypeKind kind;
  int bytes;
};

/// Indexed by `DType`.
inline constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {"bool", "bool", DTypeKind::Bool, 1},
    {"int8", "i8", DTypeKind::Signed, 1},
    {"int16", "i16", DTypeKind::Signed, 2},
    {"int32", "i32", DTypeKind::Signed, 4},
    {"int64", "i64", DTypeKind::Signed, 8},
    {"uint8", "u8", DTypeKind::Unsigned, 1},
    {"uint16", "u16", DTypeKind::Unsigned, 2},
    {"uint32", "u32", DTypeKind::Unsigned, 4},
    {"uint64", "u64", DTypeKind::Unsigned, 8},
    {"float16", "f16", DTypeKind::Float, 2},
    {"bfloat16", "bf16", DTypeKind::Float, 2},
    {"float32", "f32", DTypeKind::Float, 4},
    {"float64", "f64", DTypeKind::Float, 8},
    {"float8_e4m3fn", "f8e4m3", DTypeKind::Float, 1},
    {"float8_e5m2", "f8e5m2", DTypeKind::Float, 1},
    {"complex64", "c64", DTypeKind::Complex, 8},
    {"complex128", "c128", DTypeKind::Complex, 16},
});
/// The dtypes that kernels compute with come first.
inline constexpr size_t kRealDTypes = static_cast<size_t>(DType::C64);

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr int size_of(DType dtype) { return info(dtype).bytes; }
constexpr bool is_float(DType dtype) { return info(dtype).kind == DTypeKind::Float; }
constexpr bool is_signed(DType dtype) { return info(dtype).kind == DTypeKind::Signed; }
constexpr bool is_unsigned(DType dtype) { return info(dtype).kind == DTypeKind::Unsigned; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_complex(DType dtype) { return info(dtype).kind == DTypeKind::Complex; }
/// The dtype of a complex number's two parts.
constexpr DType part_of(DType dtype) { return dtype == DType::C64 ? DType::F32 : DType::F64; }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
constexpr bool is_float8(DType dtype) { return dtype == DType::F8E4M3 || dtype == DType::F8E5M2; }
/// The floats that are only stored: their arithmetic is done in float32.
constexpr bool is_narrow_float(DType dtype) { return is_half(dtype) || is_float8(dtype); }

inline std::string to_string(DType dtype) { return std::string(info(dtype).short_name); }

}  // namespace thor
