#include "instructions/kernel_builder.h"

#include <algorithm>
#include <ranges>
#include <string>

#include "fault.h"

namespace thor::emulator {
namespace {

constexpr uint32_t kSharedGap = 128;  // A whole row of banks.
constexpr uint32_t kWidestAccess = 16;
constexpr uint32_t kDynamicSharedAlignment = 1024;
constexpr uint32_t kDynamicSharedGap = 1024;

/// In the order of `Special`.
constexpr std::string_view kSpecialNames[] = {
    "%tid.x",       "%tid.y",       "%tid.z",       "%ntid.x",      "%ntid.y",
    "%ntid.z",      "%ctaid.x",     "%ctaid.y",     "%ctaid.z",     "%nctaid.x",
    "%nctaid.y",    "%nctaid.z",    "%laneid",      "%warpid",      "%lanemask_eq",
    "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge", "%dynamic_smem_size",
};

uint32_t round_up(uint32_t value, uint32_t multiple) { return (value + multiple - 1) / multiple * multiple; }

Extent append(uint32_t& end, const ptx::Variable& variable) {
  const Extent extent{round_up(end, variable.alignment), static_cast<uint32_t>(variable.bytes())};
  end = extent.offset + extent.bytes;
  return extent;
}

bool belongs_to(std::string_view name, const ptx::Variable& family) {
  if (!name.starts_with(family.name) || name.size() == family.name.size()) return false;
  const std::string_view number = name.substr(family.name.size());
  return number.find_first_not_of("0123456789") == std::string_view::npos &&
         ptx::leading_number(number) < family.family;
}

bool names_a_float(std::string_view opcode) {
  const std::string_view last = opcode.substr(opcode.rfind('.') + 1);
  return last.starts_with('f') || last.starts_with("bf");
}

const Opcode* find_opcode(std::string_view name, bool prefer_float) {
  using Table = std::unordered_map<std::string_view, const Opcode*>;
  const auto index = [](std::initializer_list<Opcodes> lists) {
    auto* table = new Table;
    for (const Opcodes list : lists) {
      for (const Opcode& opcode : list) table->emplace(opcode.name, &opcode);
    }
    return table;
  };
  static const Table& floats = *index({float_opcodes()});
  static const Table& others =
      *index({integer_opcodes(), bit_opcodes(), move_opcodes(), conversion_opcodes(), memory_opcodes(),
              atomic_opcodes(), collective_opcodes(), matrix_opcodes(), control_opcodes()});
  if (const auto found = floats.find(name); prefer_float && found != floats.end()) return found->second;
  const auto found = others.find(name);
  return found == others.end() ? nullptr : found->second;
}

[[noreturn]] void fail_unknown(const char* what, std::string_view name) {
  fail(Result::InvalidPtx, "unknown PTX %s '%s'", what, std::string(name).c_str());
}

}  // namespace

KernelBuilder::KernelBuilder(const ptx::Module& module, std::span<const GlobalAddress> globals)
    : module_(module), globals_(globals), scopes_(1), carry_(allocate(1)), shared_end_(kSharedGap) {}

Kernel KernelBuilder::build(const ptx::Function& entry) {
  kernel_.name = entry.name;
  kernel_.most_threads = entry.most_threads;
  kernel_.required_threads = entry.required_threads;
  Names& parameters = scopes_.emplace_back();
  for (const ptx::Variable& parameter : entry.parameters) {
    kernel_.parameters.push_back(append(kernel_.parameter_bytes, parameter));
    parameters.symbols[parameter.name] = {Space::Parameter, kernel_.parameters.back().offset};
  }
  decode(entry.body);
  kernel_.code.push_back({.flow = Flow::Exit});
  kernel_.statements.emplace_back("the end");

  for (const auto& [position, label] : branches_) kernel_.code[position].immediate = label_positions_[label];
  kernel_.local_bytes = round_up(kernel_.local_bytes, kWidestAccess);
  kernel_.dynamic_shared_offset = round_up(shared_end_ + kDynamicSharedGap, kDynamicSharedAlignment);
  if (dynamic_shared_ != kNoSlot) kernel_.constants.emplace_back(dynamic_shared_, kernel_.dynamic_shared_offset);
  kernel_.depths = post_dominator_depths(kernel_.code);
  return std::move(kernel_);
}

Slot KernelBuilder::allocate(int planes) {
  kernel_.register_words += planes * kLanes;
  return kernel_.register_words - planes * kLanes;
}

Slot KernelBuilder::constant(uint64_t value) {
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new) {
    entry->second = allocate(kPlanesOfWideSlot);
    kernel_.constants.emplace_back(entry->second, value);
  }
  return entry->second;
}

Slot KernelBuilder::temporary(size_t index) {
  while (temporaries_.size() <= index) temporaries_.push_back(allocate(kPlanesOfWideSlot));
  return temporaries_[index];
}

Symbol KernelBuilder::place(const ptx::Variable& variable) {
  if (variable.space == Space::Register)
    return {Space::Register, allocate(variable.type.bytes == 8 ? kPlanesOfWideSlot : 1), variable.type.bytes,
            variable.type.kind == Kind::Predicate};
  if (variable.space == Space::Local || variable.space == Space::Parameter)
    return {Space::Local, append(kernel_.local_bytes, variable).offset};
  if (variable.space != Space::Shared) {
    const auto global = std::ranges::find(globals_, variable.name, &GlobalAddress::name);
    if (global == globals_.end()) fail_unknown("variable", variable.name);
    return {Space::Global, global->address};
  }
  if (variable.elements == 0) {
    // Its address is known only once every static array has one, so it acts as a register that holds it.
    if (dynamic_shared_ == kNoSlot) dynamic_shared_ = allocate(kPlanesOfWideSlot);
    return {Space::Register, dynamic_shared_, 8};
  }
  const auto [entry, is_new] = shared_addresses_.try_emplace(&variable);
  if (is_new) {
    shared_end_ += kSharedGap;
    kernel_.shared_arrays.push_back(append(shared_end_, variable));
    append(kernel_.static_shared_bytes, variable);
    entry->second = kernel_.shared_arrays.back().offset;
  }
  return {Space::Shared, entry->second};
}

std::optional<Symbol> KernelBuilder::outer_symbol(std::string_view name) {
  if (name == "WARP_SZ") return Symbol{Space::Register, constant(kLanes), 8};
  if (const auto* special = std::ranges::find(kSpecialNames, name); special != std::end(kSpecialNames)) {
    kernel_.specials.emplace_back(allocate(1), static_cast<Special>(special - kSpecialNames));
    return Symbol{Space::Register, kernel_.specials.back().first, 4};
  }
  const auto variable = std::ranges::find(module_.variables, name, &ptx::Variable::name);
  if (variable == module_.variables.end()) return std::nullopt;
  return place(*variable);
}

Symbol KernelBuilder::symbol(std::string_view name) {
  for (Names& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.symbols.find(name); found != scope.symbols.end()) return found->second;
    for (const ptx::Variable* family : scope.families) {
      if (belongs_to(name, *family)) return scope.symbols[name] = place(*family);
    }
  }
  const std::optional<Symbol> outer = outer_symbol(name);
  if (!outer) fail_unknown("name", name);
  return scopes_.front().symbols[name] = *outer;
}

size_t KernelBuilder::new_label() {
  label_positions_.push_back(0);
  return label_positions_.size() - 1;
}

void KernelBuilder::bind(size_t label) {
  label_positions_[label] = kernel_.code.size();
  kernel_.code.push_back({.flow = Flow::Join});
  kernel_.statements.emplace_back("a label");
}

void KernelBuilder::aim_at(std::string_view label) {
  for (Names& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.labels.find(label); found != scope.labels.end()) {
      branches_.emplace_back(kernel_.code.size() - 1, found->second);
      return;
    }
  }
  fail_unknown("label", label);
}

void KernelBuilder::inline_call(std::string_view name, std::span<const ptx::Operand> results,
                                std::span<const ptx::Operand> arguments) {
  const auto callee = std::ranges::find(module_.functions, name, &ptx::Function::name);
  if (callee == module_.functions.end()) fail_unknown("function", name);
  if (std::ranges::count(calls_, &*callee, &Call::function) > 0) fail_unknown("recursion in", name);
  Names formals;
  const auto pass = [&](const std::vector<ptx::Variable>& variables, std::span<const ptx::Operand> actuals) {
    if (variables.size() != actuals.size()) fail_unknown("signature of", name);
    for (size_t index = 0; index < actuals.size(); ++index)
      formals.symbols[variables[index].name] = symbol(actuals[index].name);
  };
  pass(callee->results, results);
  pass(callee->parameters, arguments);

  scopes_.push_back(std::move(formals));
  calls_.push_back({&*callee, new_label()});
  decode(callee->body);
  bind(calls_.back().end);
  calls_.pop_back();
  scopes_.pop_back();
}

void KernelBuilder::decode(const ptx::Scope& scope) {
  Names names;
  for (const ptx::Variable& variable : scope.variables) {
    if (variable.family > 0) {
      names.families.push_back(&variable);
    } else {
      names.symbols[variable.name] = place(variable);
    }
  }
  for (const ptx::Scope::Item& item : scope.items) {
    if (!item.label.empty()) names.labels[item.label] = new_label();
  }
  scopes_.push_back(std::move(names));
  for (const ptx::Scope::Item& item : scope.items) {
    if (!item.label.empty()) {
      bind(scopes_.back().labels[item.label]);
    } else if (!item.nested.empty()) {
      decode(item.nested.front());
    } else {
      decode(item.statement);
    }
  }
  scopes_.pop_back();
}

void KernelBuilder::decode(const ptx::Statement& statement) {
  Decoder decoder(*this, statement);
  const Opcode* opcode = find_opcode(decoder.name(), names_a_float(statement.opcode));
  if (!opcode) decoder.refuse();
  opcode->decode(decoder);
  decoder.finish();
}

Kernel decode_kernel(const ptx::Module& module, const ptx::Function& entry, std::span<const GlobalAddress> globals) {
  return KernelBuilder(module, globals).build(entry);
}

}  // namespace thor::emulator
