#include "cuda/emitter.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "cuda/binary.h"
#include "cuda/expressions.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

using kernel::Instruction;
using kernel::Kernel;
using kernel::Opcode;
using kernel::Value;

constexpr int kWidestAccess = 16;

/// The expression for each lane of a value.
using Lanes = std::vector<std::string>;

/// How several consecutive elements move in one access: as one, two or four words.
class Packet {
 public:
  Packet(DType element, int count)
      : element_(element),
        word_(size_of(element) >= 4 ? element : unsigned_dtype(std::min(4, count * size_of(element)))),
        per_word_(size_of(word_) / size_of(element)),
        words_(count / per_word_) {}

  std::string type() const {
    if (words_ == 1) return type_name(word_);
    switch (word_) {
      case DType::F32: return format("float{}", words_);
      case DType::I32: return format("int{}", words_);
      case DType::F64: return "double2";
      case DType::I64: return "longlong2";
      case DType::U64: return "ulonglong2";
      default: return format("uint{}", words_);
    }
  }

  std::string unpack(const std::string& packet, int index) const {
    const std::string word = words_ == 1 ? packet : format("{}.{}", packet, std::string(1, "xyzw"[index / per_word_]));
    return per_word_ == 1 ? word : format("{}({} >> {})", storage_name(element_), word, shift(index % per_word_));
  }

  std::string pack(std::span<const std::string> elements) const {
    if (per_word_ == 1) return format("{}{{}}", type(), join(elements));
    Lanes words;
    for (size_t first = 0; first < elements.size(); first += per_word_)
      words.push_back(format("{}({})", word_, joined(elements.subspan(first, per_word_))));
    return format("{}{{}}", type(), join(words));
  }

 private:
  int shift(int part) const { return 8 * size_of(element_) * part; }

  /// `parts` side by side in the low bytes of a word. Not by shifts and masks: NVRTC 12.9 for sm_120 takes some such
  /// mixtures of several words for a byte swap of one.
  std::string joined(std::span<const std::string> parts) const {
    if (parts.size() == 1) return format("u32({})", parts[0]);
    const size_t half = parts.size() / 2;
    return format("__byte_perm({}, {}, {})", joined(parts.first(half)), joined(parts.last(half)),
                  half * size_of(element_) == 1 ? "0x40" : "0x5410");
  }

  DType element_;
  DType word_;
  int per_word_;
  int words_;
};

class Emitter {
 public:
  explicit Emitter(const Kernel& kernel) : kernel_(kernel), lanes_(kernel.instructions.size()) {}

  std::string run() {
    const std::string parameters = declare_parameters();
    emit_body(kernel_.body);
    // Unless told that one resident block is enough, the assembler may spill to fit more.
    const std::string bounds =
        kernel_.max_block_size > 0 ? format("__launch_bounds__({}, 1) ", kernel_.max_block_size) : "";
    return format("{}\nextern \"C\" __global__ void {}{}({}) {\n{}}\n", prelude_for(code_), bounds, kernel_.name,
                  parameters, code_);
  }

  std::string run_as_method() {
    is_method_ = true;
    ++depth_;
    emit_body(kernel_.body);
    return code_;
  }

 private:
  template <typename... Args>
  void line(std::string_view pattern, const Args&... args) {
    code_.append(2 * depth_, ' ');
    code_ += format(pattern, args...);
    code_ += '\n';
  }

  void block(const std::string& header, const std::function<void()>& body) {
    line("{} {", header);
    ++depth_;
    body();
    --depth_;
    line("}");
  }

  const Lanes& lanes(Value value) const { return lanes_[value.id]; }
  const std::string& lane(Value value, int index) const { return lanes(value)[lanes(value).size() == 1 ? 0 : index]; }
  const std::string& scalar(Value value) const { return lane(value, 0); }
  DType dtype(Value value) const { return kernel_[value].type.dtype; }

  /// Names each lane of `value`, and gives it the initial value `make(lane)`.
  void define(Value value, std::string_view qualifier, const std::function<std::string(int)>& make) {
    const kernel::Type type = kernel_[value].type;
    for (int index = 0; index < type.lanes; ++index) {
      std::string name = type.lanes == 1 ? format("v{}", value.id) : format("v{}_{}", value.id, index);
      line("{}{} {} = {};", qualifier, type_name(type.dtype), name, make(index));
      lanes_[value.id].push_back(std::move(name));
    }
  }

  void define_scalar(Value value, const std::string& text) {
    define(value, "const ", [&](int) { return text; });
  }

  /// Slots that hold buffers are declared as pointers, which tells the compiler that they are in global memory and
  /// which of them never change.
  std::string declare_parameters() {
    constexpr std::string_view kWritable = "char*";
    std::vector<std::string_view> types(kernel_.parameter_count, "u64");
    for (const Instruction& instruction : kernel_.instructions) {
      if (instruction.opcode != Opcode::Buffer) continue;
      std::string_view& type = types[instruction.immediates[0]];
      if (type != kWritable)
        type = instruction.immediates[1] & kernel::kWritable ? kWritable : "const char* __restrict__";
    }
    if (takes_parameter_table(types.size())) return "const u64* __restrict__ parameters";
    Lanes parameters;
    for (size_t slot = 0; slot < types.size(); ++slot) parameters.push_back(format("\n    {} p{}", types[slot], slot));
    return join(parameters, ",");
  }

  std::string slot(const Instruction& instruction) const {
    return format(takes_parameter_table(kernel_.parameter_count) ? "parameters[{}]" : "p{}", instruction.immediates[0]);
  }

  void emit_body(const std::vector<Value>& body) {
    for (const Value value : body) emit(value, kernel_[value]);
  }

  void emit(Value value, const Instruction& instruction) {
    const std::vector<Value>& operands = instruction.operands;
    const kernel::Type type = instruction.type;
    Lanes& result = lanes_[value.id];
    switch (instruction.opcode) {
      case Opcode::Constant:
        return result.assign(type.lanes, literal({type.dtype, static_cast<uint64_t>(instruction.immediates[0])}));
      case Opcode::Parameter: {
        const DType bits = unsigned_dtype(size_of(type.dtype));
        return define_scalar(value, reinterpret(format("{}(u64({}))", bits, slot(instruction)), bits, type.dtype));
      }
      case Opcode::Buffer: {
        const bool writable = instruction.immediates[1] & kernel::kWritable;
        const std::string pointer = format("{}{}*", writable ? "" : "const ", storage_name(type.dtype));
        result = {format("v{}", value.id)};
        return line("{} {} = ({}){};", pointer, result[0], pointer, slot(instruction));
      }
      case Opcode::Ramp:
        for (int index = 0; index < type.lanes; ++index) result.push_back(literal(Scalar::from_int(type.dtype, index)));
        return;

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
      case Opcode::Library:
      case Opcode::WarpXor:
      case Opcode::WarpUp:
      case Opcode::WarpIndex: return emit_lanewise(value, instruction);

      case Opcode::Splat: return result.assign(type.lanes, scalar(operands[0]));
      case Opcode::Shuffle: return emit_shuffle(result, instruction);
      case Opcode::Any: return define_scalar(value, join(lanes(operands[0]), " | "));

      case Opcode::Load: return emit_load(value, instruction);
      case Opcode::Store: return emit_store(instruction, operand_or_none(instruction, 3), instruction.immediates[0]);
      case Opcode::Stream: return emit_store(instruction, {}, 0);
      case Opcode::Prefetch: return;  // Other warps hide the latency.
      case Opcode::Local: return emit_array(value, "");
      case Opcode::Shared: return emit_array(value, "__shared__ __align__(16) ");
      case Opcode::Fault: return emit_fault(operands);

      case Opcode::Variable: return define(value, "", [&](int index) { return lane(operands[0], index); });
      case Opcode::Get: return define(value, "const ", [&](int index) { return lane(operands[0], index); });
      case Opcode::Set:
        for (int index = 0; index < std::ssize(lanes(operands[0])); ++index) {
          line("{} = {};", lane(operands[0], index), lane(operands[1], index));
        }
        return;
      case Opcode::For: return emit_loop(value, instruction);
      case Opcode::If: return block(format("if ({})", scalar(operands[0])), [&] { emit_body(instruction.body); });
      case Opcode::While: return block(format("while ({})", scalar(operands[0])), [&] { emit_body(instruction.body); });

      case Opcode::ThreadId: return define_scalar(value, "threadIdx.x");
      case Opcode::BlockId: return define_scalar(value, "blockIdx.x");
      case Opcode::BlockSize: return define_scalar(value, "blockDim.x");
      case Opcode::Barrier: return line("__syncthreads();");

      case Opcode::TaskBegin:
      case Opcode::TaskEnd:
      case Opcode::Patch:
      case Opcode::Native:
      case Opcode::Routine:
      case Opcode::Scratch: throw InternalError("a GPU kernel holds a CPU instruction");
    }
  }

  void emit_lanewise(Value value, const Instruction& instruction) {
    define(value, "const ", [&](int index) {
      Lanes operands;
      for (const Value operand : instruction.operands) operands.push_back(lane(operand, index));
      return expression(instruction, dtype(instruction.operands[0]), operands);
    });
  }

  void emit_shuffle(Lanes& result, const Instruction& instruction) const {
    Lanes sources;
    for (const Value operand : instruction.operands)
      sources.insert(sources.end(), lanes(operand).begin(), lanes(operand).end());
    for (const int64_t index : instruction.immediates) result.push_back(sources[index]);
  }

  void emit_array(Value value, std::string_view qualifier) {
    lanes_[value.id] = {format("v{}", value.id)};
    line("{}{} {}[{}];", qualifier, storage_name(dtype(value)), scalar(value), kernel_[value].immediates[0]);
  }

  void emit_fault(const std::vector<Value>& operands) {
    for (int index = 0; index < std::ssize(lanes(operands[1])); ++index) {
      line("if ({}) record_fault({}, {}, {});", lane(operands[1], index), scalar(operands[0]), lane(operands[2], index),
           scalar(operands[3]));
    }
  }

  void emit_loop(Value value, const Instruction& loop) {
    const std::string counter = format("v{}", value.id);
    lanes_[value.id] = {counter};
    line(loop.immediates[0] ? "#pragma unroll" : "#pragma unroll 1");
    block(format("for ({} {} = {}; {} < {}; {} += {})", type_name(loop.type.dtype), counter, scalar(loop.operands[0]),
                 counter, scalar(loop.operands[1]), counter, scalar(loop.operands[2])),
          [&] { emit_body(loop.body); });
  }

  static Value operand_or_none(const Instruction& instruction, size_t index) {
    return index < instruction.operands.size() ? instruction.operands[index] : Value{};
  }

  /// Lanes of a load or store that can move together.
  struct Piece {
    int first = 0;
    Lanes addresses;
    Lanes conditions;  ///< Empty if there is no mask.

    int count() const { return static_cast<int>(addresses.size()); }
    bool may_be_partial() const { return std::ranges::count(conditions, conditions.front()) < count(); }
    std::string is_whole() const { return may_be_partial() ? join(conditions, " & ") : conditions.front(); }
  };

  /// Cuts an access into the widest pieces that its alignment allows.
  std::vector<Piece> pieces_of(const Instruction& access, Value mask, int64_t alignment) const {
    const Value buffer = access.operands[0];
    const Value offset = access.operands[1];
    const bool consecutive = lanes(offset).size() == 1;
    // A local array stays in registers only if it is used element by element.
    const bool packs = consecutive && kernel_[buffer].opcode != Opcode::Local;
    const int widest =
        packs ? std::max<int>(1, std::min<int64_t>(alignment, kWidestAccess) / size_of(dtype(buffer))) : 1;
    std::vector<Piece> pieces;
    for (int index = 0; index < access.type.lanes;) {
      Piece& piece = pieces.emplace_back(Piece{index});
      const auto width = static_cast<int>(std::bit_floor<unsigned>(std::min(widest, access.type.lanes - index)));
      for (; index < piece.first + width; ++index) {
        const std::string further = consecutive && index > 0 ? format(" + {}", index) : "";
        piece.addresses.push_back(format("({} + {}{})", scalar(buffer), lane(offset, index), further));
        if (mask) piece.conditions.push_back(lane(mask, index));
      }
    }
    return pieces;
  }

  /// A packet is unpacked outside any condition, so that nothing waits for it until a lane is used.
  void emit_load(Value value, const Instruction& load) {
    const DType element = load.type.dtype;
    const Value mask = operand_or_none(load, 2);
    // A member cannot be `__restrict__`, as a kernel's parameter is, so a method must say which memory never changes.
    const Instruction& buffer = kernel_[load.operands[0]];
    const bool is_constant = is_method_ && buffer.opcode == Opcode::Buffer && buffer.immediates[1] == kernel::kReadOnly;
    const auto fetch = [&](const std::string& pointer) { return format(is_constant ? "__ldg({})" : "*{}", pointer); };
    Lanes elements;
    for (const Piece& piece : pieces_of(load, mask, load.immediates[0])) {
      Lanes singly;
      for (int index = 0; index < piece.count(); ++index) {
        const std::string read = fetch(piece.addresses[index]);
        singly.push_back(mask ? format("{} ? {} : {}", piece.conditions[index], read, literal({element, 0})) : read);
      }
      if (piece.count() == 1) {
        elements.push_back(singly[0]);
        continue;
      }
      const Packet packet(element, piece.count());
      const std::string name = format("v{}_packet{}", value.id, piece.first);
      const std::string whole = fetch(format("(const {}*){}", packet.type(), piece.addresses[0]));
      if (mask) {
        line("{} {} = {};", packet.type(), name, "{}");
        line("if ({}) {} = {};", piece.is_whole(), name, whole);
        if (piece.may_be_partial()) line("else {} = {};", name, packet.pack(singly));
      } else {
        line("const {} {} = {};", packet.type(), name, whole);
      }
      for (int index = 0; index < piece.count(); ++index) elements.push_back(packet.unpack(name, index));
    }
    define(value, "const ", [&](int index) { return elements[index]; });
  }

  void emit_store(const Instruction& store, Value mask, int64_t alignment) {
    const Value value = store.operands[2];
    for (const Piece& piece : pieces_of(store, mask, alignment)) {
      const auto elements = std::span(lanes(value)).subspan(piece.first, piece.count());
      const std::string guard = mask ? format("if ({}) ", piece.is_whole()) : "";
      if (piece.count() == 1) {
        line("{}*{} = {};", guard, piece.addresses[0], elements[0]);
        continue;
      }
      const Packet packet(dtype(value), piece.count());
      line("{}*({}*){} = {};", guard, packet.type(), piece.addresses[0], packet.pack(elements));
      if (!mask || !piece.may_be_partial()) continue;
      block("else", [&] {
        for (int index = 0; index < piece.count(); ++index)
          line("if ({}) *{} = {};", piece.conditions[index], piece.addresses[index], elements[index]);
      });
    }
  }

  const Kernel& kernel_;
  std::vector<Lanes> lanes_;
  std::string code_;
  size_t depth_ = 1;
  bool is_method_ = false;
};

}  // namespace

std::string emit_cuda(const Kernel& kernel) { return Emitter(kernel).run(); }
std::string emit_method_body(const Kernel& kernel) { return Emitter(kernel).run_as_method(); }

}  // namespace thor::cuda
