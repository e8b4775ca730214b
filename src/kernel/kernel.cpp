#include "kernel/kernel.h"

#include <array>
#include <cmath>
#include <string_view>

#include "support/format.h"

namespace thor::kernel {
namespace {

// clang-format off
constexpr auto kOpcodeNames = std::to_array<std::string_view>({
    "constant", "parameter", "buffer", "ramp",
    "add", "sub", "mul", "div", "rem", "mul_high", "neg", "abs", "min", "max", "fma", "sqrt",
    "floor", "ceil", "trunc", "round", "and", "or", "xor", "not", "shl", "shr", "eq", "ne", "lt", "le",
    "select", "convert", "bitcast", "library",
    "splat", "shuffle", "any",
    "load", "store", "stream", "prefetch", "local", "fault",
    "variable", "get", "set", "for", "if", "while",
    "task_begin", "task_end", "scratch", "patch", "routine", "native",
    "thread_id", "block_id", "block_size", "shared", "barrier", "warp_xor", "warp_up", "warp_index",
});
// clang-format on
static_assert(kOpcodeNames.size() == static_cast<size_t>(Opcode::WarpIndex) + 1);

constexpr auto kNativeNames = std::to_array<std::string_view>(
    {"scale", "exponent", "mantissa", "reciprocal", "reciprocal_root", "lookup", "dot_pairs"});
static_assert(kNativeNames.size() == static_cast<size_t>(Native::DotPairs) + 1);

bool has_result(Opcode opcode) {
  return opcode != Opcode::Store && opcode != Opcode::Stream && opcode != Opcode::Prefetch && opcode != Opcode::Fault &&
         opcode != Opcode::Set && opcode != Opcode::If && opcode != Opcode::While && opcode != Opcode::Barrier &&
         opcode != Opcode::Routine;
}

std::string immediates_text(const Instruction& instruction) {
  const std::vector<int64_t>& immediates = instruction.immediates;
  switch (instruction.opcode) {
    case Opcode::Constant: {
      const Scalar value{instruction.type.dtype, static_cast<uint64_t>(immediates[0])};
      return std::isnan(value.to_double()) ? format("nan({})", value.bits) : to_string(value);
    }
    case Opcode::Library:
    case Opcode::Patch: return to_string(static_cast<Op>(immediates[0]));
    case Opcode::Native: {
      const std::vector<int64_t> table(immediates.begin() + 1, immediates.end());
      return format("{}{}", kNativeNames[immediates[0]], table.empty() ? "" : thor::to_string(table));
    }
    default: return thor::to_string(immediates);
  }
}

void print(const Kernel& kernel, const std::vector<Value>& body, size_t indent, std::string& text) {
  for (const Value value : body) {
    const Instruction& instruction = kernel[value];
    text.append(indent, ' ');
    if (has_result(instruction.opcode)) text += format("%{} = ", value.id);
    text += to_string(instruction.opcode);
    if (!instruction.immediates.empty()) text += " " + immediates_text(instruction);
    for (size_t k = 0; k < instruction.operands.size(); ++k)
      text += format("{} %{}", k == 0 ? "" : ",", instruction.operands[k].id);
    if (has_result(instruction.opcode)) text += " : " + to_string(instruction.type);
    if (!instruction.body.empty()) {
      text += " {\n";
      print(kernel, instruction.body, indent + 2, text);
      text.append(indent, ' ') += '}';
    }
    text += '\n';
  }
}

}  // namespace

std::string to_string(Opcode opcode) { return std::string(kOpcodeNames[static_cast<size_t>(opcode)]); }

std::string to_string(Type type) {
  return type.lanes == 1 ? to_string(type.dtype) : format("{}x{}", type.dtype, type.lanes);
}

std::string to_string(const Kernel& kernel) {
  std::string text = format("kernel {}({} parameters{}) {\n", kernel.name, kernel.parameter_count,
                            kernel.max_block_size > 0 ? format(", {} threads", kernel.max_block_size) : "");
  print(kernel, kernel.body, 2, text);
  return text + "}\n";
}

}  // namespace thor::kernel
