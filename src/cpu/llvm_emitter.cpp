#include "cpu/llvm_emitter.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "cpu/llvm_emitter/arithmetic.h"
#include "cpu/llvm_emitter/memory.h"
#include "cpu/llvm_emitter/writer.h"
#include "support/error.h"

namespace thor::cpu {
namespace {

using kernel::Instruction;
using kernel::Opcode;
using kernel::Type;
using kernel::Value;
using llvm::Operand;
using llvm::type_name;
using Operands = std::vector<Operand>;

class Emitter {
 public:
  Emitter(const kernel::Kernel& kernel, Isa isa) : kernel_(kernel), out_(isa), values_(kernel.instructions.size()) {}

  std::string run() {
    emit(kernel_.body);
    // On x86, streamed stores are not ordered with whatever tells other threads that this task is done.
    if (streams_ && out_.isa() != Isa::Neon) out_.call("void", "llvm.x86.sse.sfence", {});
    return out_.finish(kernel_.name);
  }

 private:
  void emit(const std::vector<Value>& body) {
    for (const Value value : body) {
      Operands operands;
      for (const Value operand : kernel_[value].operands) operands.push_back(values_[operand.id]);
      values_[value.id] = translate(value, operands);
      if (kernel_[value].opcode == Opcode::Fma) keep_interleaved(kernel_[value].type);
    }
  }

  /// A wide polynomial is several chains side by side, which hide each other's latency. With only sixteen registers
  /// LLVM would rather put them end to end, but it moves nothing past this label, which makes no code.
  void keep_interleaved(Type type) {
    if (out_.isa() == Isa::Avx2 && type.lanes * size_of(type.dtype) > 2 * vector_bytes(Isa::Avx2))
      out_.call("void", "llvm.codeview.annotation", {{"metadata", "!{}"}});
  }

  Type operand_type(const Instruction& instruction, size_t position) const {
    return kernel_[instruction.operands[position]].type;
  }

  Operand translate(Value value, const Operands& operands) {
    const Instruction& instruction = kernel_[value];
    const std::vector<int64_t>& immediates = instruction.immediates;
    const Type type = instruction.type;
    switch (instruction.opcode) {
      case Opcode::Constant: return llvm::constant({type.dtype, static_cast<uint64_t>(immediates[0])}, type.lanes);
      case Opcode::Parameter: return llvm::emit_load(out_, {type, slot(immediates[0]), {"i64", "0"}, {}, {}, 8});
      case Opcode::Buffer: return out_.load("ptr", slot(immediates[0]), 8);
      case Opcode::Ramp: return ramp(type);
      case Opcode::Add:
      case Opcode::Sub:
      case Opcode::Mul:
      case Opcode::Div:
      case Opcode::Rem:
      case Opcode::MulHigh:
      case Opcode::Neg:
      case Opcode::Abs:
      case Opcode::Min:
      case Opcode::Max:
      case Opcode::Fma:
      case Opcode::Sqrt:
      case Opcode::Floor:
      case Opcode::Ceil:
      case Opcode::Trunc:
      case Opcode::Round:
      case Opcode::And:
      case Opcode::Or:
      case Opcode::Xor:
      case Opcode::Not:
      case Opcode::Shl:
      case Opcode::Shr:
      case Opcode::Eq:
      case Opcode::Ne:
      case Opcode::Lt:
      case Opcode::Le:
      case Opcode::Select:
      case Opcode::Convert:
      case Opcode::Bitcast:
        return llvm::emit_arithmetic(out_, instruction, operand_type(instruction, 0).dtype, operands);
      case Opcode::Library:
      case Opcode::Patch: return llvm::emit_library(out_, instruction, operands);
      case Opcode::Native: return llvm::emit_native(out_, instruction, operands);
      case Opcode::Splat: return splat(operands[0], type);
      case Opcode::Shuffle: return shuffle(instruction, operands);
      case Opcode::Any: return out_.any(operands[0], operand_type(instruction, 0).lanes);
      case Opcode::Load: return llvm::emit_load(out_, access(instruction, operands, 2));
      case Opcode::Store: llvm::emit_store(out_, access(instruction, operands, 3), operands[2]); break;
      case Opcode::Stream:
        streams_ = true;
        llvm::emit_stream(out_, access(instruction, operands, 3), operands[2]);
        break;
      case Opcode::Prefetch: prefetch(instruction, operands); break;
      case Opcode::Local: return out_.allocate(format("[{} x {}]", immediates[0], stored_type(type)), 64);
      case Opcode::Fault: fault(operands, type.lanes); break;
      case Opcode::Variable: return variable(operands[0]);
      case Opcode::Get: return out_.load(type_name(type), operands[0], 1);
      case Opcode::Set: out_.store(operands[1], operands[0], 1); break;
      case Opcode::For: loop(value, operands); break;
      case Opcode::If: out_.when(operands[0], [&] { emit(instruction.body); }); break;
      case Opcode::While: repeat(instruction, operands[0]); break;
      case Opcode::Routine: out_.call_routine(captured(value), [&] { emit(instruction.body); }); break;
      case Opcode::TaskBegin: return {"i64", "%task_begin"};
      case Opcode::TaskEnd: return {"i64", "%task_end"};
      case Opcode::Scratch: return out_.element({"ptr", "%scratch"}, "i8", operands[0]);
      case Opcode::ThreadId:
      case Opcode::BlockId:
      case Opcode::BlockSize:
      case Opcode::Shared:
      case Opcode::Barrier:
      case Opcode::WarpXor:
      case Opcode::WarpUp:
      case Opcode::WarpIndex: throw InternalError("a CPU kernel has the GPU's instruction {}", instruction.opcode);
    }
    return {};
  }

  static std::string stored_type(Type type) { return type_name({llvm::stored_dtype(type.dtype)}); }

  static Operand ramp(Type type) {
    std::vector<int64_t> lanes(type.lanes);
    std::iota(lanes.begin(), lanes.end(), 0);
    return llvm::constants(type.dtype, lanes);
  }

  Operand slot(int64_t position) {
    return out_.element({"ptr", "%parameters"}, "i64", {"i64", std::to_string(position)});
  }

  Operand splat(const Operand& scalar, Type type) {
    const std::string vector = type_name(type);
    const Operand first = out_.value(vector, "insertelement {} poison, {}, i32 0", vector, scalar);
    return out_.value(vector, "shufflevector {}, {} poison, <{} x i32> zeroinitializer", first, vector, type.lanes);
  }

  Operand shuffle(const Instruction& instruction, const Operands& operands) {
    const Type type = instruction.type;
    if (type.lanes == 1)
      return out_.value(type_name(type), "extractelement {}, i32 {}", operands[0], instruction.immediates[0]);
    Operands sources = operands;
    if (operand_type(instruction, 0).lanes == 1)
      for (Operand& source : sources) source = out_.cast("bitcast", source, format("<1 x {}>", source.type));
    sources.resize(2, {sources[0].type, "poison"});
    return out_.shuffle(sources[0], sources[1], type.dtype, instruction.immediates);
  }

  llvm::Access access(const Instruction& instruction, const Operands& operands, size_t mask_position) const {
    return {instruction.type,
            operands[0],
            operands[1],
            operand_type(instruction, 1),
            operands.size() > mask_position ? std::optional(operands[mask_position]) : std::nullopt,
            instruction.immediates.empty() ? size_of(instruction.type.dtype) : instruction.immediates[0]};
  }

  void prefetch(const Instruction& instruction, const Operands& operands) {
    const Operand read{"i32", "0"};
    const Operand locality{"i32", instruction.immediates[0] == 1 ? "3" : "2"};
    const Operand data{"i32", "1"};
    out_.call("void", "llvm.prefetch.p0",
              {out_.element(operands[0], stored_type(instruction.type), operands[1]), read, locality, data});
  }

  /// The first thread to claim the status fills it, so that its index and extent belong together.
  void fault(const Operands& operands, int lanes) {
    const Operand& status = operands[0];
    const auto record = [&] {
      Operand index = operands[2];
      if (lanes > 1)
        index = out_.value("i64", "extractelement {}, {}", index,
                           out_.first_lane(out_.lane_bits(operands[1], lanes), lanes));
      out_.store(index, out_.element(status, "i64", {"i64", "1"}), 8);
      out_.store(operands[3], out_.element(status, "i64", {"i64", "2"}), 8);
    };
    const auto claim = [&] {
      const Operand before = out_.value("i64", "atomicrmw xchg {}, i64 1 monotonic", status);
      out_.when(out_.value("i1", "icmp eq {}, 0", before), record);
    };
    out_.when(out_.any(operands[1], lanes), claim, llvm::Odds::Rare);
  }

  Operand variable(const Operand& initial) {
    Operand variable = out_.allocate(initial.type, 1);
    out_.store(initial, variable, 1);
    return variable;
  }

  /// On every loop, LLVM's strength reduction would take a third of the compile time, so `freeze` hides the counter of
  /// all but those that gain: innermost loops that step from row to row, and so multiply to find each address.
  bool repays_strength_reduction(Value loop) const {
    const Instruction& step = kernel_[kernel_[loop].operands[2]];
    const auto is_loop = [&](Value value) { return kernel_[value].opcode == Opcode::For; };
    return step.opcode == Opcode::Constant && step.immediates[0] == 1 &&
           std::ranges::none_of(kernel_[loop].body, is_loop);
  }

  /// Tested before the first trip and after each one, which is the shape that LLVM's code generator expects.
  void loop(Value value, const Operands& bounds) {
    const std::string label = out_.fresh("for");
    const std::string before = out_.block();
    const std::string& type = bounds[0].type;
    const auto continue_if_below_end = [&](const Operand& counter) {
      const std::string_view less = is_signed(kernel_[value].type.dtype) ? "slt" : "ult";
      out_.branch(out_.value("i1", "icmp {} {}, {}", less, counter, bounds[1].name), label, label + ".end");
    };
    continue_if_below_end(bounds[0]);
    out_.start(label);
    const Operand next{type, format("%{}.counter", label)};
    values_[value.id] =
        out_.value(type, "phi {} [{}, %{}], [{}, %{}.next]", type, bounds[0].name, before, next.name, label);
    emit(kernel_[value].body);
    out_.enter(label + ".next");
    if (repays_strength_reduction(value)) {
      out_.line("{} = add {}, {}", next.name, values_[value.id], bounds[2].name);
    } else {
      out_.line("{} = freeze {}", next.name, out_.value(type, "add {}, {}", values_[value.id], bounds[2].name));
    }
    continue_if_below_end(next);
    out_.start(label + ".end");
  }

  void repeat(const Instruction& instruction, const Operand& variable) {
    const std::string label = out_.fresh("while");
    out_.branch(out_.load("i1", variable, 1), label, label + ".end");
    out_.start(label);
    emit(instruction.body);
    out_.branch(out_.load("i1", variable, 1), label, label + ".end");
    out_.start(label + ".end");
  }

  /// What the body of `routine` uses from outside it, other than constants. Nothing inside it has a name yet.
  Operands captured(Value routine) const {
    std::map<std::string, Operand> found;
    for (std::vector<Value> pending = kernel_[routine].body; !pending.empty();) {
      const Instruction& instruction = kernel_[pending.back()];
      pending.pop_back();
      pending.insert(pending.end(), instruction.body.begin(), instruction.body.end());
      if (instruction.opcode == Opcode::Scratch) found["%scratch"] = {"ptr", "%scratch"};
      for (const Value operand : instruction.operands)
        if (const Operand& outer = values_[operand.id]; outer.name.starts_with('%')) found[outer.name] = outer;
    }
    Operands arguments;
    for (const auto& [name, operand] : found) arguments.push_back(operand);
    return arguments;
  }

  const kernel::Kernel& kernel_;
  llvm::Writer out_;
  Operands values_;
  bool streams_ = false;
};

}  // namespace

std::string emit_llvm(const kernel::Kernel& kernel, Isa isa) { return Emitter(kernel, isa).run(); }

}  // namespace thor::cpu
