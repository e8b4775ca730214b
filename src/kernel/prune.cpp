#include "kernel/prune.h"

#include <utility>

namespace thor::kernel {
namespace {

/// The variable or private buffer that `instruction` writes, if any: the write matters only if that is read.
Value private_target(const Kernel& kernel, const Instruction& instruction) {
  if (instruction.opcode != Opcode::Set && instruction.opcode != Opcode::Store) return {};
  const Value target = instruction.operands[0];
  return kernel[target].opcode == Opcode::Buffer || kernel[target].opcode == Opcode::Scratch ? Value{} : target;
}

bool has_effect(Opcode opcode) {
  return opcode == Opcode::Store || opcode == Opcode::Stream || opcode == Opcode::Prefetch || opcode == Opcode::Fault ||
         opcode == Opcode::Barrier;
}

std::vector<bool> find_live(const Kernel& kernel) {
  const size_t count = kernel.instructions.size();
  std::vector<Value> parent(count);
  std::vector<std::vector<Value>> writers(count);
  std::vector<Value> pending;
  for (Value value{0}; value.id < std::ssize(kernel.instructions); ++value.id) {
    for (const Value child : kernel[value].body) parent[child.id] = value;
    if (const Value target = private_target(kernel, kernel[value])) {
      writers[target.id].push_back(value);
    } else if (has_effect(kernel[value].opcode)) {
      pending.push_back(value);
    }
  }
  std::vector<bool> live(count);
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!value || live[value.id]) continue;
    live[value.id] = true;
    pending.push_back(parent[value.id]);
    pending.insert(pending.end(), kernel[value].operands.begin(), kernel[value].operands.end());
    pending.insert(pending.end(), writers[value.id].begin(), writers[value.id].end());
  }
  return live;
}

struct Renumbering {
  std::vector<bool> live;
  std::vector<Instruction> from;
  std::vector<Instruction> to = {};
  std::vector<Value> renamed = std::vector<Value>(from.size());

  std::vector<Value> move(const std::vector<Value>& body) {
    std::vector<Value> moved;
    for (const Value old : body) {
      if (!live[old.id]) continue;
      const Value value = renamed[old.id] = {static_cast<int32_t>(to.size())};
      const std::vector<Value> children = std::exchange(from[old.id].body, {});
      to.push_back(std::move(from[old.id]));
      for (Value& operand : to.back().operands) operand = renamed[operand.id];
      std::vector<Value> moved_children = move(children);
      to[value.id].body = std::move(moved_children);
      moved.push_back(value);
    }
    return moved;
  }
};

}  // namespace

Kernel prune(Kernel kernel) {
  Renumbering renumbering{find_live(kernel), std::move(kernel.instructions)};
  kernel.body = renumbering.move(kernel.body);
  kernel.instructions = std::move(renumbering.to);
  return kernel;
}

}  // namespace thor::kernel
