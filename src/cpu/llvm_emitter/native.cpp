#include <algorithm>
#include <numeric>

#include "cpu/llvm_emitter/arithmetic.h"
#include "support/error.h"

namespace thor::cpu::llvm {
namespace {

using kernel::Native;
using kernel::Type;

constexpr int kRegisterBytes = 64;

/// Lanes `first` onwards of `value` as a vector of `count`. Zeros fill it, since leftovers might be slow subnormals.
Operand window(Writer& out, const Operand& value, Type type, int first, int count) {
  if (type.lanes == count) return value;
  if (count == 1) return out.value(type_name({type.dtype}), "extractelement {}, i32 0", value);
  const std::string result = type_name({type.dtype, count});
  if (type.lanes == 1) return out.value(result, "insertelement {} zeroinitializer, {}, i32 0", result, value);
  std::vector<int64_t> lanes(count);
  for (int lane = 0; lane < count; ++lane) lanes[lane] = std::min(first + lane, type.lanes);
  return out.shuffle(value, {value.type, "zeroinitializer"}, type.dtype, lanes);
}

/// Joins `pieces`, each of type `piece`, in pairs until one is left, and keeps its first `lanes`.
Operand concatenate(Writer& out, std::vector<Operand> pieces, Type piece, int lanes) {
  for (; pieces.size() > 1; piece.lanes *= 2) {
    if (pieces.size() % 2 != 0) pieces.push_back({pieces[0].type, "poison"});
    std::vector<int64_t> both(2L * piece.lanes);
    std::iota(both.begin(), both.end(), 0);
    for (size_t k = 0; k < pieces.size(); k += 2)
      pieces[k / 2] = out.shuffle(pieces[k], pieces[k + 1], piece.dtype, both);
    pieces.resize(pieces.size() / 2);
  }
  return window(out, pieces[0], piece, 0, lanes);
}

Operand on_one_register(Writer& out, std::span<const int64_t> immediates, Type type,
                        const std::vector<Operand>& operands) {
  const bool single = type.dtype == DType::F32;
  const Operand& x = operands[0];
  const Operand unused{x.type, "zeroinitializer"};
  const Operand every_lane{format("i{}", type.lanes), "-1"};
  const Operand current_rounding{"i32", "4"};
  const auto call = [&](std::string_view name, const std::vector<Operand>& arguments) {
    return out.call(x.type, format("llvm.x86.avx512.{}.{}.512", name, single ? "ps" : "pd"), arguments);
  };
  switch (static_cast<Native>(immediates[0])) {
    case Native::Scale: return call("mask.scalef", {x, operands[1], unused, every_lane, current_rounding});
    case Native::Exponent: return call("mask.getexp", {x, unused, every_lane, current_rounding});
    case Native::Mantissa: {
      const Operand from_three_quarters_nan_if_negative{"i32", "11"};
      return call("mask.getmant", {x, from_three_quarters_nan_if_negative, unused, every_lane, current_rounding});
    }
    case Native::Reciprocal: return call("rcp14", {x, unused, every_lane});
    case Native::ReciprocalRoot: return call("rsqrt14", {x, unused, every_lane});
    case Native::DotPairs: {
      out.need_feature("+avx512bf16");
      const auto halves = [&](const Operand& pairs) { return out.cast("bitcast", pairs, vector_of("bfloat", 32)); };
      return out.call(x.type, "llvm.x86.avx512bf16.dpbf16ps.512", {x, halves(operands[1]), halves(operands[2])});
    }
    case Native::Lookup: {
      const Operand index = out.cast("bitcast", x, type_name({single ? DType::I32 : DType::I64, type.lanes}));
      const Operand low = constants(type.dtype, immediates.subspan(1, type.lanes));
      if (std::ssize(immediates) == 1 + type.lanes)
        return out.call(x.type, format("llvm.x86.avx512.permvar.{}.512", single ? "sf" : "df"), {low, index});
      return call("vpermi2var", {low, index, constants(type.dtype, immediates.subspan(1 + type.lanes))});
    }
  }
  throw InternalError("unknown native instruction");
}

}  // namespace

/// LLVM splits only its own instructions to fit registers, so these are split here.
Operand emit_native(Writer& out, const kernel::Instruction& instruction, const std::vector<Operand>& operands) {
  const Type type = instruction.type;
  const Type piece{type.dtype, kRegisterBytes / size_of(type.dtype)};
  std::vector<Operand> results;
  for (int first = 0; first < type.lanes; first += piece.lanes) {
    std::vector<Operand> parts;
    for (const Operand& operand : operands) parts.push_back(window(out, operand, type, first, piece.lanes));
    results.push_back(on_one_register(out, instruction.immediates, piece, parts));
  }
  return concatenate(out, std::move(results), piece, type.lanes);
}

}  // namespace thor::cpu::llvm
