#include "cpu/llvm_emitter/writer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace thor::cpu::llvm {
namespace {

std::string element_name(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "i1";
    case DType::F32: return "float";
    case DType::F64: return "double";
    default: return format("i{}", 8 * size_of(dtype));
  }
}

/// LLVM spells a float of either width as the bits of the equal double.
std::string literal(Scalar value) {
  if (value.dtype == DType::Bool) return value.bits != 0 ? "true" : "false";
  if (!is_float(value.dtype) || is_narrow_float(value.dtype))
    return to_string(Scalar{DType::I64, static_cast<uint64_t>(value.to_int())});
  uint64_t bits = value.dtype == DType::F64 ? value.bits : std::bit_cast<uint64_t>(value.to_double());
  // Widening in hardware would make a signalling NaN quiet.
  if (value.dtype == DType::F32 && std::isnan(value.to_double()))
    bits = (value.bits >> 31 << 63) | (uint64_t{0x7FF} << 52) | ((value.bits & 0x7FFFFF) << 29);
  std::string text = "0x";
  for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789ABCDEF"[(bits >> shift) & 15];
  return text;
}

/// LLVM uses 512-bit registers, and AVX2's gathers, only when the function asks.
std::string_view tuning(Isa isa) {
  switch (isa) {
    case Isa::Avx512:
      return R"( "target-cpu"="x86-64-v4" "tune-cpu"="skylake-avx512" "prefer-vector-width"="512")"
             R"( "min-legal-vector-width"="512")";
    case Isa::Avx2: return R"( "target-cpu"="x86-64-v3" "tune-cpu"="skylake")";
    case Isa::Sse4: return R"( "target-cpu"="x86-64-v2")";
    case Isa::Neon: break;
  }
  return "";
}

}  // namespace

std::string vector_of(std::string_view element, int lanes) {
  return lanes == 1 ? std::string(element) : format("<{} x {}>", lanes, element);
}

std::string type_name(kernel::Type type) { return vector_of(element_name(type.dtype), type.lanes); }

std::string mangled(kernel::Type type) {
  const bool real = is_float(type.dtype) && !is_narrow_float(type.dtype);
  const std::string element = real ? to_string(type.dtype) : element_name(type.dtype);
  return type.lanes == 1 ? element : format("v{}{}", type.lanes, element);
}

Operand constant(Scalar value, int lanes) {
  return {type_name({value.dtype, lanes}),
          lanes == 1 ? literal(value) : format("splat ({} {})", element_name(value.dtype), literal(value))};
}

Operand constants(DType dtype, std::span<const int64_t> bits) {
  std::vector<Operand> elements;
  for (const int64_t element : bits) elements.push_back(constant({dtype, static_cast<uint64_t>(element)}));
  return {format("<{} x {}>", bits.size(), element_name(dtype)), format("<{}>", join(elements))};
}

Operand Writer::cast(std::string_view instruction, const Operand& from, const std::string& type) {
  return from.type == type ? from : value(type, "{} {} to {}", instruction, from, type);
}

Operand Writer::call(const std::string& result_type, const std::string& function,
                     const std::vector<Operand>& arguments) {
  std::vector<std::string> types;
  for (const Operand& argument : arguments) types.push_back(argument.type);
  declarations_.insert(format("declare {} @{}({}) nounwind\n", result_type, function, join(types)));
  if (result_type != "void") return value(result_type, "call {} @{}({})", result_type, function, join(arguments));
  line("call void @{}({})", function, join(arguments));
  return {};
}

Operand Writer::element(const Operand& pointer, std::string_view type, const Operand& offset) {
  return value("ptr", "getelementptr {}, {}, {}", type, pointer, offset);
}

Operand Writer::load(const std::string& type, const Operand& pointer, int64_t alignment) {
  return value(type, "load {}, {}, align {}", type, pointer, alignment);
}

void Writer::store(const Operand& value, const Operand& pointer, int64_t alignment) {
  line("store {}, {}, align {}", value, pointer, alignment);
}

Operand Writer::shuffle(const Operand& a, const Operand& b, DType dtype, std::span<const int64_t> lanes) {
  return value(type_name({dtype, static_cast<int>(lanes.size())}), "shufflevector {}, {}, {}", a, b,
               constants(DType::I32, lanes));
}

Operand Writer::allocate(std::string_view type, int alignment) {
  Operand slot{"ptr", fresh("%slot")};
  function_.allocations += format("  {} = alloca {}, align {}\n", slot.name, type, alignment);
  return slot;
}

Operand Writer::spill(size_t slot, const Operand& value, kernel::Type type) {
  function_.spill_bytes.resize(std::max(function_.spill_bytes.size(), slot + 1));
  function_.spill_bytes[slot] = std::max(function_.spill_bytes[slot], type.lanes * size_of(type.dtype));
  Operand pointer{"ptr", format("%spill{}", slot)};
  store(value, pointer, 16);
  return pointer;
}

void Writer::start(const std::string& label) {
  function_.body += label + ":\n";
  function_.block = label;
}

void Writer::enter(const std::string& label) {
  line("br label %{}", label);
  start(label);
}

void Writer::branch(const Operand& condition, std::string_view yes, std::string_view no, Odds odds) {
  line("br {}, label %{}, label %{}{}", condition, yes, no,
       odds == Odds::Rare ? R"(, !prof !{!"branch_weights", i32 1, i32 1000000})" : "");
}

void Writer::when(const Operand& condition, const std::function<void()>& body, Odds odds) {
  const std::string label = fresh("if");
  branch(condition, label, label + ".end", odds);
  start(label);
  body();
  enter(label + ".end");
}

Operand Writer::choose(const Operand& condition, const std::function<Operand()>& yes,
                       const std::function<Operand()>& no, Odds odds) {
  const std::string label = fresh("if");
  branch(condition, label, label + ".else", odds);
  start(label);
  const Operand a = yes();
  const std::string from = function_.block;
  line("br label %{}.end", label);
  start(label + ".else");
  const Operand b = no();
  const std::string other = function_.block;
  enter(label + ".end");
  return a.type.empty() ? a : value(a.type, "phi {} [{}, %{}], [{}, %{}]", a.type, a.name, from, b.name, other);
}

Operand Writer::lane_bits(const Operand& mask, int lanes) { return cast("bitcast", mask, format("i{}", lanes)); }

Operand Writer::any(const Operand& mask, int lanes) {
  return lanes == 1 ? mask : call("i1", "llvm.vector.reduce.or." + mangled({DType::Bool, lanes}), {mask});
}

Operand Writer::first_lane(const Operand& bits, int lanes) {
  return cast(lanes < 64 ? "zext" : "trunc", call(bits.type, "llvm.cttz." + bits.type, {bits, {"i1", "true"}}), "i64");
}

void Writer::for_each_lane(const Operand& mask, int lanes, const std::function<void(const Operand&)>& body) {
  const Operand bits = lane_bits(mask, lanes);
  const std::string label = fresh("lanes");
  const std::string before = function_.block;
  enter(label);
  const Operand left =
      value(bits.type, "phi {} [{}, %{}], [%{}.left, %{}.next]", bits.type, bits.name, before, label, label);
  branch(value("i1", "icmp ne {}, 0", left), label + ".body", label + ".end");
  start(label + ".body");
  body(first_lane(left, lanes));
  enter(label + ".next");
  line("%{}.left = and {}, {}", label, left, value(bits.type, "add {}, -1", left).name);
  line("br label %{}", label);
  start(label + ".end");
}

std::string Writer::definition(std::string_view signature) const {
  const std::string features = function_.feature.empty() ? "" : format(R"( "target-features"="{}")", function_.feature);
  std::string text = format("define {} nounwind{}{} {\nentry:\n", signature, tuning(isa_), features);
  for (size_t slot = 0; slot < function_.spill_bytes.size(); ++slot)
    text += format("  %spill{} = alloca [{} x i8], align 16\n", slot, function_.spill_bytes[slot]);
  return text + function_.allocations + function_.body + "  ret void\n}\n";
}

void Writer::call_routine(const std::vector<Operand>& arguments, const std::function<void()>& body) {
  const std::string signature = format("void {}({})", fresh("@routine"), join(arguments));
  Function caller = std::exchange(function_, {});
  body();
  routines_ += definition(format("internal {} noinline", signature));
  function_ = std::move(caller);
  line("call {}", signature);
}

std::string Writer::finish(std::string_view name) const {
  const std::string signature = format("void @{}(ptr %parameters, i64 %task_begin, i64 %task_end, ptr %scratch)", name);
  return definition(signature) + routines_ + join(declarations_, "");
}

}  // namespace thor::cpu::llvm
