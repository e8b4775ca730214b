#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/isa.h"
#include "ir/scalar.h"
#include "kernel/kernel.h"
#include "support/format.h"

namespace thor::cpu::llvm {

/// An LLVM value as text. `to_string` gives the form that most instructions take: `<8 x float> %t3`.
struct Operand {
  std::string type;
  std::string name;
};
inline std::string to_string(const Operand& operand) { return operand.type + " " + operand.name; }

/// Bools are `i1` and halves `i16`.
std::string type_name(kernel::Type type);
std::string vector_of(std::string_view element, int lanes);  ///< The element itself for one lane.
std::string mangled(kernel::Type type);                      ///< As in an intrinsic's name: `v8f32`.
Operand constant(Scalar value, int lanes = 1);
Operand constants(DType dtype, std::span<const int64_t> bits);  ///< Always a vector.

enum class Odds : uint8_t { Unknown, Rare };

/// The text of a kernel: its function, and the routines and declarations that it needs.
class Writer {
 public:
  explicit Writer(Isa isa) : isa_(isa) {}
  Isa isa() const { return isa_; }

  template <typename... Args>
  void line(std::string_view pattern, const Args&... args) {
    ((function_.body += "  ") += format(pattern, args...)) += '\n';
  }
  template <typename... Args>
  Operand value(std::string type, std::string_view pattern, const Args&... args) {
    Operand result{std::move(type), fresh("%t")};
    line("{} = {}", result.name, format(pattern, args...));
    return result;
  }
  Operand cast(std::string_view instruction, const Operand& from, const std::string& type);
  Operand call(const std::string& result_type, const std::string& function, const std::vector<Operand>& arguments);
  Operand element(const Operand& pointer, std::string_view type, const Operand& offset);
  Operand load(const std::string& type, const Operand& pointer, int64_t alignment);
  void store(const Operand& value, const Operand& pointer, int64_t alignment);
  Operand shuffle(const Operand& a, const Operand& b, DType dtype, std::span<const int64_t> lanes);

  Operand allocate(std::string_view type, int alignment);
  /// Stores `value` in stack memory that the next spill to the same `slot` reuses.
  Operand spill(size_t slot, const Operand& value, kernel::Type type);

  /// The function being written uses instructions beyond its level: `+avx512bf16`.
  void need_feature(std::string_view feature) { function_.feature = feature; }

  std::string fresh(std::string_view prefix) { return format("{}{}", prefix, next_name_++); }
  const std::string& block() const { return function_.block; }
  void start(const std::string& label);
  void enter(const std::string& label);  ///< Jumps to a new block.
  void branch(const Operand& condition, std::string_view yes, std::string_view no, Odds odds = Odds::Unknown);
  void when(const Operand& condition, const std::function<void()>& body, Odds odds = Odds::Unknown);
  /// The result of the arm that runs, unless the arms give no value.
  Operand choose(const Operand& condition, const std::function<Operand()>& yes, const std::function<Operand()>& no,
                 Odds odds = Odds::Unknown);

  Operand lane_bits(const Operand& mask, int lanes);  ///< An integer with a bit for each lane.
  Operand any(const Operand& mask, int lanes);
  Operand first_lane(const Operand& bits, int lanes);  ///< An `i64`; some bit must be set.
  /// A loop, so that the code stays short however many lanes there are.
  void for_each_lane(const Operand& mask, int lanes, const std::function<void(const Operand& lane)>& body);

  /// Writes `body` as a function that is never inlined, where `arguments` keep their names, and calls it.
  void call_routine(const std::vector<Operand>& arguments, const std::function<void()>& body);

  std::string finish(std::string_view name) const;

 private:
  struct Function {
    std::string block = "entry";
    std::string allocations;
    std::string body;
    std::vector<int> spill_bytes;
    std::string feature;
  };
  std::string definition(std::string_view signature) const;

  Isa isa_;
  int next_name_ = 0;
  Function function_;
  std::string routines_;
  std::set<std::string> declarations_;
};

}  // namespace thor::cpu::llvm
