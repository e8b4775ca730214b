#include "machine/kernel.h"

namespace thor::emulator {
namespace {

constexpr uint32_t kNone = ~uint32_t{0};

/// The node after the last instruction stands for the exit.
std::array<uint32_t, 2> successors(const std::vector<Instruction>& code, uint32_t node) {
  const Instruction& instruction = code[node];
  if (instruction.flow != Flow::Branch && instruction.flow != Flow::Exit) return {node + 1, kNone};
  const auto target = static_cast<uint32_t>(instruction.flow == Flow::Exit ? code.size() : instruction.immediate);
  return {target, instruction.guard == kNoSlot ? kNone : node + 1};
}

/// A depth-first postorder along reversed edges, which ends with the exit.
std::vector<uint32_t> postorder_from_exit(const std::vector<Instruction>& code) {
  const auto exit = static_cast<uint32_t>(code.size());
  std::vector<std::vector<uint32_t>> unvisited(exit + 1);
  for (uint32_t node = 0; node < exit; ++node) {
    for (const uint32_t successor : successors(code, node)) {
      if (successor != kNone) unvisited[successor].push_back(node);
    }
  }
  std::vector<uint32_t> order;
  std::vector<uint32_t> stack = {exit};
  std::vector<bool> seen(exit + 1);
  while (!stack.empty()) {
    std::vector<uint32_t>& predecessors = unvisited[stack.back()];
    if (predecessors.empty()) {
      order.push_back(stack.back());
      stack.pop_back();
      continue;
    }
    const uint32_t node = predecessors.back();
    predecessors.pop_back();
    if (!seen[node]) stack.push_back(node);
    seen[node] = true;
  }
  return order;
}

}  // namespace

// Cooper, Harvey and Kennedy's iteration, on the reversed graph.
std::vector<uint32_t> post_dominator_depths(const std::vector<Instruction>& code) {
  const std::vector<uint32_t> order = postorder_from_exit(code);
  std::vector<uint32_t> rank(code.size() + 1);
  for (uint32_t index = 0; index < order.size(); ++index) rank[order[index]] = index;

  std::vector<uint32_t> parent(code.size() + 1, kNone);
  parent.back() = code.size();
  const auto common_ancestor = [&](uint32_t a, uint32_t b) {
    while (a != b) {
      uint32_t& lower = rank[a] < rank[b] ? a : b;
      lower = parent[lower];
    }
    return a;
  };
  std::vector<uint32_t> depths(code.size() + 1);
  for (bool changed = true; changed;) {
    changed = false;
    for (auto node = order.rbegin() + 1; node != order.rend(); ++node) {
      uint32_t found = kNone;
      for (const uint32_t successor : successors(code, *node)) {
        if (successor == kNone || parent[successor] == kNone) continue;
        found = found == kNone ? successor : common_ancestor(found, successor);
      }
      changed |= parent[*node] != found;
      parent[*node] = found;
      depths[*node] = depths[found] + 1;
    }
  }
  return depths;
}

}  // namespace thor::emulator
