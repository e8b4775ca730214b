#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/scalar.h"
#include "kernel/kernel.h"

namespace thor::kernel {

/// Builds a kernel that needs no further optimisation:
/// - Scalar operands of a vector instruction are splatted, and types are checked.
/// - Integer and bool arithmetic on constants, and identities such as `i + 0`, `i * 1` and `b & true`, fold.
/// - A pure instruction is built once, and hoisted out of every `For` that it does not depend on, though never out of
///   an `If` (leaves excepted). Loads from read-only buffers are pure.
/// - `finish` drops what nothing uses.
class Builder {
 public:
  explicit Builder(Features features);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Features& features() const;
  Type type(Value value) const;
  std::optional<Scalar> constant_of(Value value) const;  ///< If every lane is that constant.
  const Instruction& definition(Value value) const;
  Value uniform(Value value);  ///< The scalar that every lane is known to hold, or else absent.

  Value constant(Scalar value, int lanes = 1);
  Value integer(int64_t value, DType dtype = DType::I64);
  Value parameter(int slot, DType dtype);
  Value buffer(int slot, DType dtype, BufferFlags flags);
  Value ramp(Type type);

  /// Any instruction from `Add` to `Select`, and the warp exchanges; the operands decide the type.
  Value apply(Opcode opcode, std::vector<Value> operands);
  Value add(Value a, Value b) { return apply(Opcode::Add, {a, b}); }
  Value sub(Value a, Value b) { return apply(Opcode::Sub, {a, b}); }
  Value mul(Value a, Value b) { return apply(Opcode::Mul, {a, b}); }
  Value min(Value a, Value b) { return apply(Opcode::Min, {a, b}); }
  Value max(Value a, Value b) { return apply(Opcode::Max, {a, b}); }
  Value less(Value a, Value b) { return apply(Opcode::Lt, {a, b}); }
  Value select(Value condition, Value a, Value b) { return apply(Opcode::Select, {condition, a, b}); }
  Value both(Value a, Value b);              ///< `a & b` for masks, either of which may be absent.
  Value mul_add(Value a, Value b, Value c);  ///< `a * b + c`, fused if the target can.
  Value convert(Value value, DType dtype);   ///< `value` itself if it has that dtype.
  Value bitcast(Value value, DType dtype);
  Value join_lanes(Value value, DType dtype);  ///< On a CPU: neighbouring lanes as one wider integer, the first lowest.
  Value library(Op op, std::vector<Value> operands);
  Value patch(Value value, Value rare, Op op, std::vector<Value> operands);
  Value native(Native instruction, std::vector<Value> operands, std::vector<int64_t> immediates = {});

  Value splat(Value value, int lanes);                          ///< `value` itself if it has that many lanes.
  Value shuffle(Value a, Value b, std::vector<int64_t> lanes);  ///< `b` may be absent; one lane gives a scalar.
  Value slice(Value value, int first, int lanes);
  Value any(Value condition);

  /// `mask` may be absent or a scalar. An `alignment` of zero means the element's.
  Value load(Value buffer, Value offset, int lanes, Value mask = {}, int alignment = 0);
  void store(Value buffer, Value offset, Value value, Value mask = {}, int alignment = 0);
  void stream(Value buffer, Value offset, Value value);
  void prefetch(Value buffer, Value offset, int level);
  void fault(Value status, Value failed, Value index, Value extent);
  Value local(DType dtype, int64_t count);
  Value shared(DType dtype, int64_t count);
  Value scratch(DType dtype, Value byte_offset);

  Value variable(Value initial);
  Value get(Value variable);
  void set(Value variable, Value value);

  /// The counter has the dtype of `begin`. A `body` that can never run is not called; on a CPU, one that is unrolled
  /// is called for each trip.
  void loop(Value begin, Value end, Value step, const std::function<void(Value counter)>& body, bool unroll = false);
  void when(Value condition, const std::function<void()>& body);
  void repeat_while(Value variable, const std::function<void()>& body);
  void routine(const std::function<void()>& body);

  /// `TaskBegin`, `TaskEnd`, `ThreadId`, `BlockId` or `BlockSize`.
  Value special(Opcode opcode);
  void barrier();

  Kernel finish(std::string name, int parameter_count);

 private:
  struct State;

  Value lanewise(Opcode opcode, DType dtype, std::vector<Value> operands, std::vector<int64_t> immediates = {});

  std::unique_ptr<State> state_;
};

}  // namespace thor::kernel
