#include "cpu/llvm_emitter/memory.h"

#include <algorithm>
#include <bit>

namespace thor::cpu::llvm {
namespace {

enum class Direction : uint8_t { Load, Store };

bool scattered(const Access& access) { return access.offset_type.lanes > 1; }
std::string element_type(const Access& access) { return type_name({access.type.dtype}); }
Operand zeros(const Access& access) { return {type_name(access.type), "zeroinitializer"}; }

/// Without an instruction for it, LLVM writes a branch for each lane, which is slow to compile.
bool has_masked_instruction(Isa isa, const Access& access, Direction direction) {
  const bool wide = size_of(access.type.dtype) >= 4;
  if (isa == Isa::Avx512) return wide || !scattered(access);
  return isa == Isa::Avx2 && wide && (direction == Direction::Load || !scattered(access));
}

/// One pointer, or a vector of them. It is built beside its use, where LLVM can see a base and 32-bit offsets.
Operand address(Writer& out, const Access& access) {
  Operand pointer = out.element(access.buffer, element_type(access), access.offset);
  pointer.type = vector_of("ptr", access.offset_type.lanes);
  return pointer;
}

std::string intrinsic(const Access& access, std::string_view contiguous, std::string_view indexed) {
  return scattered(access) ? format("llvm.masked.{}.{}.v{}p0", indexed, mangled(access.type), access.type.lanes)
                           : format("llvm.masked.{}.{}.p0", contiguous, mangled(access.type));
}

Operand alignment_argument(const Access& access) {
  return constant(Scalar::from_int(DType::I32, scattered(access) ? size_of(access.type.dtype) : access.alignment));
}

Operand mask_argument(const Access& access) {
  return access.mask.value_or(constant({DType::Bool, 1}, access.type.lanes));
}

Operand every_lane(Writer& out, const Access& access) {
  return out.value("i1", "icmp eq {}, -1", out.lane_bits(*access.mask, access.type.lanes));
}

/// Copies the unmasked lanes between memory and a stack copy of `value`, which it returns.
Operand copy_lanes(Writer& out, const Access& access, const Operand& value, Direction direction) {
  const std::string element = element_type(access);
  const std::string index = type_name({access.offset_type.dtype});
  const Operand staged = out.spill(0, value, access.type);
  const Operand where = scattered(access) ? out.spill(1, access.offset, access.offset_type) : address(out, access);
  out.for_each_lane(*access.mask, access.type.lanes, [&](const Operand& lane) {
    const Operand memory =
        scattered(access) ? out.element(access.buffer, element, out.load(index, out.element(where, index, lane), 4))
                          : out.element(where, element, lane);
    const Operand stack = out.element(staged, element, lane);
    const bool loading = direction == Direction::Load;
    out.store(out.load(element, loading ? memory : stack, 1), loading ? stack : memory, 1);
  });
  return staged;
}

/// One load for each lane. That is as quick as the best gather instruction, and twice as quick as AMD's or as Intel's
/// under their mitigation. The offsets pass through the stack, which `volatile` keeps LLVM from turning into shuffles.
Operand load_each(Writer& out, const Access& access) {
  const std::string index = type_name({access.offset_type.dtype});
  const Operand offsets = out.spill(1, access.offset, access.offset_type);
  Operand gathered{type_name(access.type), "poison"};
  for (int lane = 0; lane < access.type.lanes; ++lane) {
    const Operand position = constant(Scalar::from_int(DType::I64, lane));
    const Operand offset = out.value(index, "load volatile {}, {}", index, out.element(offsets, index, position));
    const Operand element = out.load(element_type(access), out.element(access.buffer, element_type(access), offset), 1);
    gathered = out.value(gathered.type, "insertelement {}, {}, {}", gathered, element, position);
  }
  return gathered;
}

Operand load_elements(Writer& out, const Access& access) {
  const std::string type = type_name(access.type);
  const auto whole = [&] { return out.load(type, address(out, access), access.alignment); };
  const auto by_lanes = [&] { return out.load(type, copy_lanes(out, access, zeros(access), Direction::Load), 16); };
  if (!access.mask) return scattered(access) ? load_each(out, access) : whole();
  if (access.type.lanes == 1) return out.choose(*access.mask, whole, [&] { return zeros(access); });
  if (!has_masked_instruction(out.isa(), access, Direction::Load))
    return scattered(access) ? by_lanes() : out.choose(every_lane(out, access), whole, by_lanes);
  return out.call(type, intrinsic(access, "load", "gather"),
                  {address(out, access), alignment_argument(access), mask_argument(access), zeros(access)});
}

void store_elements(Writer& out, const Access& access, const Operand& value) {
  const auto whole = [&] {
    out.store(value, address(out, access), access.alignment);
    return Operand{};
  };
  const auto by_lanes = [&] { return copy_lanes(out, access, value, Direction::Store); };
  if (!access.mask && !scattered(access)) {
    whole();
  } else if (access.type.lanes == 1) {
    out.when(*access.mask, whole);
  } else if (!access.mask || has_masked_instruction(out.isa(), access, Direction::Store)) {
    out.call("void", intrinsic(access, "store", "scatter"),
             {value, address(out, access), alignment_argument(access), mask_argument(access)});
  } else if (scattered(access)) {
    by_lanes();
  } else {
    out.choose(every_lane(out, access), whole, by_lanes);
  }
}

}  // namespace

Operand emit_load(Writer& out, Access access) {
  const kernel::Type type = access.type;
  access.type.dtype = stored_dtype(type.dtype);
  const Operand loaded = load_elements(out, access);
  return type.dtype == DType::Bool ? out.value(type_name(type), "icmp ne {}, zeroinitializer", loaded) : loaded;
}

void emit_store(Writer& out, Access access, const Operand& value) {
  access.type.dtype = stored_dtype(access.type.dtype);
  store_elements(out, access, out.cast("zext", value, type_name(access.type)));
}

void emit_stream(Writer& out, Access access, const Operand& value) {
  access.type.dtype = stored_dtype(access.type.dtype);
  const Operand stored = out.cast("zext", value, type_name(access.type));
  const auto bytes = static_cast<unsigned>(access.type.lanes * size_of(access.type.dtype));
  const int piece = std::min(1 << std::countr_zero(bytes), vector_bytes(out.isa()));
  if (piece < 16) return store_elements(out, access, stored);  // No instruction streams less.

  const Operand pointer = address(out, access);
  const Operand excess = out.value("i64", "and {}, {}", out.cast("ptrtoint", pointer, "i64"), piece - 1);
  const Operand aligned = out.value("i1", "icmp eq {}, 0", excess);
  const auto store = [&](int64_t alignment, std::string_view hint) {
    out.line("store {}, {}, align {}{}", stored, pointer, alignment, hint);
    return Operand{};
  };
  out.choose(
      aligned, [&] { return store(piece, ", !nontemporal !{i32 1}"); }, [&] { return store(access.alignment, ""); });
}

}  // namespace thor::cpu::llvm
