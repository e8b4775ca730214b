// Branches, calls, barriers and fences.

#include "fault.h"
#include "instructions/addressing.h"
#include "instructions/kernel_builder.h"
#include "machine/shared_memory.h"

namespace thor::emulator {
namespace {

void branch(Decoder& decoder) {
  decoder.take("uni");
  decoder.emit(nullptr).flow = Flow::Branch;
  decoder.builder().aim_at(decoder.operand(0).name);
}

void leave(Decoder& decoder) {
  decoder.take("uni");
  const bool returns = decoder.name() == "ret" && decoder.builder().inside_call();
  decoder.emit(nullptr).flow = returns ? Flow::Branch : Flow::Exit;
  if (returns) decoder.builder().aim_at_return();
}

void trap(Decoder& decoder) {
  decoder.emit([](Warp& warp, const Instruction& /*instruction*/, LaneMask mask) {
    fail(Result::LaunchFailed, "thread %u hit a trap or a failed assertion", warp.thread(*Lanes{mask}));
  });
}

void call(Decoder& decoder) {
  using Operands = std::span<const ptx::Operand>;
  decoder.take("uni");
  const size_t callee = decoder.operand(0).form == ptx::Operand::Form::List ? 1 : 0;
  const Operands results = callee == 1 ? decoder.elements(0) : Operands();
  const Operands arguments = callee + 1 < decoder.operand_count() ? decoder.elements(callee + 1) : Operands();
  const std::string_view name = decoder.operand(callee).name;
  if (name == "__assertfail") return trap(decoder);
  Instruction& entry = decoder.emit(nullptr);
  decoder.require(entry.guard == kNoSlot);
  entry.flow = Flow::Join;
  decoder.builder().inline_call(name, results, arguments);
}

void warp_barrier(Decoder& decoder) {
  decoder.require(decoder.take("sync"));
  const Slot members = decoder.source(0, kWord);
  Instruction& barrier = decoder.emit([](Warp& warp, const Instruction& instruction, LaneMask mask) {
    while (mask != 0) {
      const LaneMask group = warp[instruction.members][*Lanes{mask}];
      warp.block().shared->warp_barrier(warp.index(), group);
      mask &= ~group;
    }
  });
  barrier.flow = Flow::WarpBarrier;
  barrier.members = members;
}

void tally_votes(Warp& warp, const Instruction& instruction, LaneMask mask) {
  const uint32_t votes = warp.block().barrier_votes;
  const uint32_t outcomes[] = {votes, votes == warp.block().launch->block.volume(), votes != 0};
  for (const int lane : Lanes{mask}) warp[instruction.operands[0]][lane] = outcomes[instruction.variant];
}

/// Only barriers of the whole block are known, so their numbers make no difference.
void barrier(Decoder& decoder) {
  if (decoder.take("warp")) return warp_barrier(decoder);
  decoder.take("cta");
  decoder.take("aligned");
  decoder.builder().kernel().has_barriers = true;
  if (decoder.take_one({"sync", "red"}) == 0) {
    decoder.operand(0);
    decoder.emit(nullptr).flow = Flow::Barrier;
    return;
  }
  decoder.operand(1);
  Instruction& instruction =
      decoder.emit(tally_votes, {decoder.result(0, decoder.take_type()), decoder.source(2, kPredicate)});
  instruction.flow = Flow::Barrier;
  instruction.variant = decoder.take_one({"popc", "and", "or"});
}

/// Memory is sequentially consistent here. A fence shows that blocks talk to each other, so they take turns at it.
void pause(Decoder& decoder) {
  if (decoder.name() == "nanosleep") decoder.source(0, decoder.take_type());
  take_memory_hints(decoder);
  decoder.take_any({"sc", "gl"});
  mark_as_poll(decoder, decoder.emit([](Warp& /*warp*/, const Instruction& /*instruction*/, LaneMask /*mask*/) {}));
}

constexpr Opcode kOpcodes[] = {
    {"bra", branch},  {"ret", leave},       {"exit", leave},   {"trap", trap},   {"call", call},
    {"bar", barrier}, {"barrier", barrier}, {"membar", pause}, {"fence", pause}, {"nanosleep", pause},
};

}  // namespace

Opcodes control_opcodes() { return kOpcodes; }

}  // namespace thor::emulator
