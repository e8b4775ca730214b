#include "kernel/regions.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "support/arithmetic.h"
#include "support/error.h"

namespace thor::kernel {
namespace {

uint64_t hash(const Instruction& instruction) {
  uint64_t seed = hash_combine(0, static_cast<uint64_t>(instruction.opcode));
  seed = hash_combine(hash_combine(seed, static_cast<uint64_t>(instruction.type.dtype)), instruction.type.lanes);
  for (const Value operand : instruction.operands) seed = hash_combine(seed, operand.id);
  for (const int64_t immediate : instruction.immediates) seed = hash_combine(seed, immediate);
  return seed;
}

bool same(const Instruction& a, const Instruction& b) {
  return a.opcode == b.opcode && a.type == b.type && a.operands == b.operands && a.immediates == b.immediates;
}

}  // namespace

const Instruction& Regions::operator[](Value value) const {
  ensure(value && value.id < std::ssize(instructions_), "a kernel instruction has an absent operand");
  return instructions_[value.id];
}

bool Regions::visible(Value value) const {
  const Home& home = homes_[value.id];
  return home.depth <= depth() && open_[home.depth].owner == home.owner;
}

Value Regions::record(Instruction instruction) {
  for (const Value operand : instruction.operands) {
    const Opcode source = (*this)[operand].opcode;
    if (!visible(operand)) throw InternalError("{} uses a {} from a body that has ended", instruction.opcode, source);
  }
  instructions_.push_back(std::move(instruction));
  return {static_cast<int32_t>(instructions_.size()) - 1};
}

Value Regions::place(Instruction instruction, int depth) {
  const Value value = record(std::move(instruction));
  homes_.push_back({open_[depth].owner, depth});
  open_[depth].body.push_back(value);
  return value;
}

Value Regions::append(Instruction instruction) { return place(std::move(instruction), depth()); }
Value Regions::append_to_top(Instruction instruction) { return place(std::move(instruction), 0); }

Value Regions::share(Instruction instruction) {
  Value& known = shared_[hash(instruction)];
  if (known && visible(known) && same((*this)[known], instruction)) return known;
  int depth = instruction.operands.empty() ? 0 : open_.back().floor;
  for (const Value operand : instruction.operands) depth = std::max(depth, homes_.at(operand.id).depth);
  return known = place(std::move(instruction), depth);
}

void Regions::nest(Instruction control, const std::function<void(Value)>& fill) {
  const int floor =
      control.opcode == Opcode::If || control.opcode == Opcode::Routine ? depth() + 1 : open_.back().floor;
  const Value owner = record(std::move(control));
  open_.push_back({owner, floor, {}});
  homes_.push_back({owner, depth()});  // A loop's value, its counter, belongs to its own body.
  fill(owner);
  instructions_[owner.id].body = std::move(open_.back().body);
  open_.pop_back();
  open_.back().body.push_back(owner);  // Last, so that it follows whatever was hoisted out of it.
}

Kernel Regions::release() {
  ensure(depth() == 0, "a kernel was finished inside a body");
  Kernel kernel;
  kernel.instructions.assign(std::move_iterator(instructions_.begin()), std::move_iterator(instructions_.end()));
  kernel.body = std::move(open_[0].body);
  *this = {};
  return kernel;
}

}  // namespace thor::kernel
