#include "kernel/builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernel/fold.h"
#include "kernel/prune.h"
#include "kernel/regions.h"
#include "support/error.h"

namespace thor::kernel {
namespace {

constexpr Scalar kTrue{DType::Bool, 1};
constexpr Scalar kFalse{DType::Bool, 0};

struct Signature {
  size_t arity;
  KindSet accepts;
};

Signature signature(Opcode opcode) {
  switch (opcode) {
    case Opcode::Neg:
    case Opcode::Abs: return {1, kNumbers};
    case Opcode::Sqrt:
    case Opcode::Floor:
    case Opcode::Ceil:
    case Opcode::Trunc:
    case Opcode::Round: return {1, kFloats};
    case Opcode::Not: return {1, kBits};
    case Opcode::Add:
    case Opcode::Sub:
    case Opcode::Mul:
    case Opcode::Div:
    case Opcode::Min:
    case Opcode::Max: return {2, kNumbers};
    case Opcode::Rem:
    case Opcode::MulHigh:
    case Opcode::Shl:
    case Opcode::Shr: return {2, kIntegers};
    case Opcode::And:
    case Opcode::Or:
    case Opcode::Xor: return {2, kBits};
    case Opcode::Eq:
    case Opcode::Ne:
    case Opcode::Lt:
    case Opcode::Le: return {2, kAny};
    case Opcode::Fma: return {3, kFloats};
    case Opcode::Select: return {3, kAny};
    default: throw InternalError("{} is not arithmetic", opcode);
  }
}

bool compares(Opcode opcode) { return opcode >= Opcode::Eq && opcode <= Opcode::Le; }

bool commutes(Opcode opcode, DType dtype) {
  if (opcode == Opcode::Min || opcode == Opcode::Max) return !is_float(dtype);
  return opcode == Opcode::Add || opcode == Opcode::Mul || opcode == Opcode::And || opcode == Opcode::Or ||
         opcode == Opcode::Xor || opcode == Opcode::Eq || opcode == Opcode::Ne;
}

void check(bool well_typed, const Builder& builder, Opcode opcode, const std::vector<Value>& operands) {
  if (well_typed) return;
  std::vector<Type> types;
  for (const Value operand : operands) types.push_back(builder.type(operand));
  throw InternalError("the kernel instruction {} cannot take {}", opcode, types);
}

/// The most lanes of any value that is present.
int widest(const Builder& builder, const std::vector<Value>& values) {
  int lanes = 1;
  for (const Value value : values) lanes = std::max(lanes, value ? builder.type(value).lanes : 1);
  return lanes;
}

void check_access(const Builder& builder, Opcode opcode, Value buffer, Value offset) {
  const Opcode source = builder.definition(buffer).opcode;
  const DType index = builder.type(offset).dtype;
  ensure(source == Opcode::Buffer || source == Opcode::Local || source == Opcode::Shared || source == Opcode::Scratch,
         "a kernel accesses memory through something that is not a buffer");
  check(index == DType::I32 || index == DType::I64, builder, opcode, {buffer, offset});
}

bool read_only(const Instruction& buffer) {
  return buffer.opcode == Opcode::Buffer && buffer.immediates[1] == kReadOnly;
}

/// A `Load` or `Store`, with the mask left out if it is always true.
Instruction access(Builder& builder, Opcode opcode, Type type, std::vector<Value> operands, Value mask, int alignment) {
  check_access(builder, opcode, operands[0], operands[1]);
  const int offsets = builder.type(operands[1]).lanes;
  check(offsets == 1 || offsets == type.lanes, builder, opcode, operands);
  if (mask && builder.constant_of(mask) != kTrue) {
    operands.push_back(builder.splat(mask, type.lanes));
    check(builder.type(mask).dtype == DType::Bool, builder, opcode, operands);
  }
  return {opcode, type, std::move(operands), {std::max(alignment, size_of(type.dtype))}};
}

}  // namespace

struct Builder::State {
  Features features;
  Regions regions;
};

Builder::Builder(Features features) : state_(std::make_unique<State>()) { state_->features = features; }
Builder::~Builder() = default;

const Features& Builder::features() const { return state_->features; }
const Instruction& Builder::definition(Value value) const { return state_->regions[value]; }
Type Builder::type(Value value) const { return definition(value).type; }

std::optional<Scalar> Builder::constant_of(Value value) const {
  const Instruction& instruction = definition(value);
  if (instruction.opcode != Opcode::Constant) return std::nullopt;
  return Scalar{instruction.type.dtype, static_cast<uint64_t>(instruction.immediates[0])};
}

Value Builder::uniform(Value value) {
  const Instruction& instruction = definition(value);
  if (instruction.type.lanes == 1) return value;
  if (instruction.opcode == Opcode::Splat) return instruction.operands[0];
  const std::optional<Scalar> known = constant_of(value);
  return known ? constant(*known) : Value{};
}

Value Builder::constant(Scalar value, int lanes) {
  return state_->regions.share({Opcode::Constant, {value.dtype, lanes}, {}, {static_cast<int64_t>(value.bits)}});
}

Value Builder::integer(int64_t value, DType dtype) { return constant(Scalar::from_int(dtype, value)); }

Value Builder::parameter(int slot, DType dtype) {
  return state_->regions.share({Opcode::Parameter, {dtype}, {}, {slot}});
}

Value Builder::buffer(int slot, DType dtype, BufferFlags flags) {
  return state_->regions.share({Opcode::Buffer, {dtype}, {}, {slot, flags}});
}

Value Builder::ramp(Type type) {
  ensure(is_integer(type.dtype), "a ramp holds integers");
  return type.lanes == 1 ? integer(0, type.dtype) : state_->regions.share({Opcode::Ramp, type});
}

Value Builder::lanewise(Opcode opcode, DType dtype, std::vector<Value> operands, std::vector<int64_t> immediates) {
  const int lanes = widest(*this, operands);
  if (lanes > 1 && std::ranges::all_of(operands, [&](Value operand) { return static_cast<bool>(uniform(operand)); })) {
    for (Value& operand : operands) operand = uniform(operand);
    return splat(lanewise(opcode, dtype, std::move(operands), std::move(immediates)), lanes);
  }
  for (Value& operand : operands) operand = splat(operand, lanes);
  if (commutes(opcode, dtype)) {
    const auto rank = [&](Value value) { return std::pair(constant_of(value).has_value(), value.id); };
    if (rank(operands[1]) < rank(operands[0])) std::swap(operands[0], operands[1]);
  }
  Instruction instruction{opcode, {dtype, lanes}, std::move(operands), std::move(immediates)};
  const Value simpler = fold(*this, instruction);
  return simpler ? simpler : state_->regions.share(std::move(instruction));
}

Value Builder::apply(Opcode opcode, std::vector<Value> operands) {
  if (opcode == Opcode::WarpXor || opcode == Opcode::WarpUp || opcode == Opcode::WarpIndex) {
    check(operands.size() == 2 && is_integer(type(operands[1]).dtype), *this, opcode, operands);
    // Not pure: every thread of the warp must reach it together.
    return state_->regions.append({opcode, type(operands[0]), operands});
  }
  const Signature expected = signature(opcode);
  check(operands.size() == expected.arity, *this, opcode, operands);
  const DType dtype = type(operands.back()).dtype;
  const bool selects = opcode == Opcode::Select;
  bool well_typed = (expected.accepts & kind_set(info(dtype).kind)) != 0 && (selects || !is_narrow_float(dtype));
  for (size_t k = 0; k < operands.size(); ++k)
    well_typed &= type(operands[k]).dtype == (selects && k == 0 ? DType::Bool : dtype);
  check(well_typed && (opcode != Opcode::Fma || features().fma), *this, opcode, operands);
  return lanewise(opcode, compares(opcode) ? DType::Bool : dtype, std::move(operands));
}

Value Builder::both(Value a, Value b) { return a && b ? apply(Opcode::And, {a, b}) : a ? a : b; }

Value Builder::mul_add(Value a, Value b, Value c) {
  return features().fma && is_float(type(a).dtype) ? apply(Opcode::Fma, {a, b, c}) : add(mul(a, b), c);
}

Value Builder::convert(Value value, DType dtype) {
  const DType from = type(value).dtype;
  if (from == dtype) return value;
  const bool skips_float32 = (is_half(from) || is_half(dtype)) && from != DType::F32 && dtype != DType::F32;
  if (skips_float32 || is_float8(from) || is_float8(dtype))
    throw InternalError("a kernel cannot convert {} to {} in one step", from, dtype);
  return lanewise(Opcode::Convert, dtype, {value});
}

Value Builder::bitcast(Value value, DType dtype) {
  const DType from = type(value).dtype;
  if (from == dtype) return value;
  check(size_of(from) == size_of(dtype) && from != DType::Bool && dtype != DType::Bool, *this, Opcode::Bitcast,
        {value});
  return lanewise(Opcode::Bitcast, dtype, {value});
}

Value Builder::join_lanes(Value value, DType dtype) {
  const int bytes = type(value).lanes * size_of(type(value).dtype);
  check(bytes % size_of(dtype) == 0 && type(value).dtype != DType::Bool, *this, Opcode::Bitcast, {value});
  return state_->regions.share({Opcode::Bitcast, {dtype, bytes / size_of(dtype)}, {value}});
}

Value Builder::library(Op op, std::vector<Value> operands) {
  const DType dtype = type(operands.at(0)).dtype;
  check(is_float(dtype) && !is_narrow_float(dtype) && std::ssize(operands) == info(op).arity, *this, Opcode::Library,
        operands);
  return lanewise(Opcode::Library, dtype, std::move(operands), {static_cast<int64_t>(op)});
}

Value Builder::patch(Value value, Value rare, Op op, std::vector<Value> operands) {
  operands.insert(operands.begin(), {value, rare});
  check(!features().gpu && type(rare).dtype == DType::Bool, *this, Opcode::Patch, operands);
  return lanewise(Opcode::Patch, type(value).dtype, std::move(operands), {static_cast<int64_t>(op)});
}

Value Builder::native(Native instruction, std::vector<Value> operands, std::vector<int64_t> immediates) {
  const DType dtype = type(operands.at(0)).dtype;
  const bool is_offered = instruction == Native::DotPairs ? features().bfloat16_pairs : features().avx512;
  check(is_offered && is_float(dtype) && !is_narrow_float(dtype), *this, Opcode::Native, operands);
  immediates.insert(immediates.begin(), static_cast<int64_t>(instruction));
  return lanewise(Opcode::Native, dtype, std::move(operands), std::move(immediates));
}

Value Builder::splat(Value value, int lanes) {
  const Type from = type(value);
  if (from.lanes == lanes) return value;
  if (from.lanes != 1) throw InternalError("a kernel mixes {} with {} lanes", from, lanes);
  if (const std::optional<Scalar> known = constant_of(value)) return constant(*known, lanes);
  return state_->regions.share({Opcode::Splat, {from.dtype, lanes}, {value}});
}

Value Builder::shuffle(Value a, Value b, std::vector<int64_t> lanes) {
  const int width = widest(*this, {a, b});
  std::vector<Value> operands{splat(a, width)};
  if (b) operands.push_back(splat(b, width));
  const auto exists = [&](int64_t lane) { return lane >= 0 && lane < width * std::ssize(operands); };
  check(type(operands[0]) == type(operands.back()) && !lanes.empty() && std::ranges::all_of(lanes, exists), *this,
        Opcode::Shuffle, operands);
  const Type result{type(a).dtype, static_cast<int>(lanes.size())};
  Instruction instruction{Opcode::Shuffle, result, std::move(operands), std::move(lanes)};
  const Value simpler = fold(*this, instruction);
  return simpler ? simpler : state_->regions.share(std::move(instruction));
}

Value Builder::slice(Value value, int first, int lanes) {
  std::vector<int64_t> chosen(lanes);
  std::iota(chosen.begin(), chosen.end(), first);
  return shuffle(value, {}, std::move(chosen));
}

Value Builder::any(Value condition) {
  check(type(condition).dtype == DType::Bool, *this, Opcode::Any, {condition});
  const Value scalar = uniform(condition);
  return scalar ? scalar : state_->regions.share({Opcode::Any, {DType::Bool}, {condition}});
}

Value Builder::load(Value buffer, Value offset, int lanes, Value mask, int alignment) {
  const Type result{type(buffer).dtype, lanes};
  if (mask && constant_of(mask) == kFalse) return constant({result.dtype, 0}, lanes);
  Instruction load = access(*this, Opcode::Load, result, {buffer, offset}, mask, alignment);
  return read_only(definition(buffer)) ? state_->regions.share(std::move(load))
                                       : state_->regions.append(std::move(load));
}

void Builder::store(Value buffer, Value offset, Value value, Value mask, int alignment) {
  check(type(value).dtype == type(buffer).dtype && !read_only(definition(buffer)), *this, Opcode::Store,
        {buffer, offset, value});
  if (mask && constant_of(mask) == kFalse) return;
  value = splat(value, widest(*this, {offset, value, mask}));
  state_->regions.append(access(*this, Opcode::Store, type(value), {buffer, offset, value}, mask, alignment));
}

void Builder::stream(Value buffer, Value offset, Value value) {
  if (type(offset).lanes > 1) return store(buffer, offset, value);
  const std::vector<Value> operands{buffer, offset, value};
  check_access(*this, Opcode::Stream, buffer, offset);
  check(type(value).dtype == type(buffer).dtype && !read_only(definition(buffer)), *this, Opcode::Stream, operands);
  state_->regions.append({Opcode::Stream, type(value), operands});
}

void Builder::prefetch(Value buffer, Value offset, int level) {
  check_access(*this, Opcode::Prefetch, buffer, offset);
  check(type(offset).lanes == 1, *this, Opcode::Prefetch, {buffer, offset});
  state_->regions.append({Opcode::Prefetch, type(buffer), {buffer, offset}, {level}});
}

void Builder::fault(Value status, Value failed, Value index, Value extent) {
  check(type(status).dtype == DType::I64 && type(failed).dtype == DType::Bool && type(extent).lanes == 1, *this,
        Opcode::Fault, {status, failed, index, extent});
  if (constant_of(failed) == kFalse) return;
  const int lanes = widest(*this, {failed, index});
  state_->regions.append(
      {Opcode::Fault,
       {DType::I64, lanes},
       {status, splat(failed, lanes), splat(convert(index, DType::I64), lanes), convert(extent, DType::I64)}});
}

Value Builder::local(DType dtype, int64_t count) {
  return state_->regions.append_to_top({Opcode::Local, {dtype}, {}, {count}});
}

Value Builder::shared(DType dtype, int64_t count) {
  return state_->regions.append_to_top({Opcode::Shared, {dtype}, {}, {count}});
}

Value Builder::scratch(DType dtype, Value byte_offset) {
  return state_->regions.share({Opcode::Scratch, {dtype}, {convert(byte_offset, DType::I64)}});
}

Value Builder::variable(Value initial) { return state_->regions.append({Opcode::Variable, type(initial), {initial}}); }

Value Builder::get(Value variable) {
  ensure(definition(variable).opcode == Opcode::Variable, "a kernel reads something that is not a variable");
  return state_->regions.append({Opcode::Get, type(variable), {variable}});
}

void Builder::set(Value variable, Value value) {
  const Type held = type(variable);
  check(definition(variable).opcode == Opcode::Variable && type(value).dtype == held.dtype, *this, Opcode::Set,
        {variable, value});
  state_->regions.append({Opcode::Set, held, {variable, splat(value, held.lanes)}});
}

void Builder::loop(Value begin, Value end, Value step, const std::function<void(Value)>& body, bool unroll) {
  const Type counter = type(begin);
  const std::vector<Value> bounds{begin, convert(end, counter.dtype), convert(step, counter.dtype)};
  check(is_integer(counter.dtype) && widest(*this, bounds) == 1, *this, Opcode::For, bounds);
  if (constant_of(less(begin, bounds[1])) == kFalse) return;
  const std::optional<Scalar> first = constant_of(begin);
  const std::optional<Scalar> last = constant_of(end);
  const std::optional<Scalar> stride = constant_of(step);
  ensure(!stride || stride->to_int() > 0, "a loop's step must be positive");
  // No CPU pass unrolls later, and constant counters let the body fold.
  if (first && last && stride &&
      ((unroll && !features().gpu) || last->to_int() - first->to_int() <= stride->to_int())) {
    for (int64_t at = first->to_int(); at < last->to_int(); at += stride->to_int()) body(integer(at, counter.dtype));
    return;
  }
  state_->regions.nest({Opcode::For, counter, bounds, {unroll ? 1 : 0}}, body);
}

void Builder::when(Value condition, const std::function<void()>& body) {
  check(type(condition) == Type{DType::Bool}, *this, Opcode::If, {condition});
  if (constant_of(condition) == kFalse) return;
  if (constant_of(condition) == kTrue) return body();
  state_->regions.nest({Opcode::If, {DType::Bool}, {condition}}, [&](Value) { body(); });
}

void Builder::repeat_while(Value variable, const std::function<void()>& body) {
  check(definition(variable).opcode == Opcode::Variable && type(variable) == Type{DType::Bool}, *this, Opcode::While,
        {variable});
  state_->regions.nest({Opcode::While, {DType::Bool}, {variable}}, [&](Value) { body(); });
}

void Builder::routine(const std::function<void()>& body) {
  state_->regions.nest({Opcode::Routine}, [&](Value) { body(); });
}

Value Builder::special(Opcode opcode) {
  const bool task = opcode == Opcode::TaskBegin || opcode == Opcode::TaskEnd;
  check(task || opcode == Opcode::ThreadId || opcode == Opcode::BlockId || opcode == Opcode::BlockSize, *this, opcode,
        {});
  return state_->regions.share({opcode, {task ? DType::I64 : DType::I32}});
}

void Builder::barrier() { state_->regions.append({Opcode::Barrier}); }

Kernel Builder::finish(std::string name, int parameter_count) {
  Kernel kernel = prune(state_->regions.release());
  kernel.name = std::move(name);
  kernel.parameter_count = parameter_count;
  return kernel;
}

}  // namespace thor::kernel
