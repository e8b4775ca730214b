#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "ir/op.h"

namespace thor::kernel {

/// `lanes` elements. A vector may be wider than the machine's, which is how schedules unroll; on a GPU it is the
/// elements that one thread holds.
struct Type {
  DType dtype = DType::I64;
  int lanes = 1;
  bool operator==(const Type&) const = default;
};

/// The result of an instruction: its position in `Kernel::instructions`.
struct Value {
  int32_t id = -1;
  explicit operator bool() const { return id >= 0; }
  bool operator==(const Value&) const = default;
};

/// What an emitter translates one for one. Operands have the result's lanes unless noted. Halves are storage only:
/// they can be moved, selected, converted and bit-cast. Bools are bytes in memory, where any nonzero byte is true.
enum class Opcode : uint8_t {
  // Leaves.
  Constant,   ///< immediates: {bits}, in every lane.
  Parameter,  ///< immediates: {slot}. A scalar from the low bytes of that 8-byte slot.
  Buffer,     ///< immediates: {slot, BufferFlags}. The pointer in that slot; the type is its element's.
  Ramp,       ///< The integers 0, 1, ..., lanes - 1.

  // Arithmetic. Integers wrap; floats round once for each instruction.
  Add,
  Sub,
  Mul,
  Div,      ///< Integers truncate, and must neither divide by zero nor overflow.
  Rem,      ///< Integers only, as `Div`.
  MulHigh,  ///< The upper half of the unsigned double-width product.
  Neg,
  Abs,
  Min,  ///< `a < b ? a : b`, so `b` if either is NaN.
  Max,  ///< `a > b ? a : b`, so `b` if either is NaN.
  Fma,  ///< Needs `Features::fma`.
  Sqrt,
  Floor,
  Ceil,
  Trunc,
  Round,  ///< To nearest even.
  And,
  Or,
  Xor,
  Not,
  Shl,  ///< The count must be less than the width.
  Shr,  ///< Likewise; arithmetic for signed types.
  Eq,
  Ne,  ///< True if either is NaN; the other comparisons are then false.
  Lt,
  Le,
  Select,   ///< (condition, if true, if false).
  Convert,  ///< A C cast; a float out of an integer's range gives some value. Halves only to and from float32.
  Bitcast,  ///< On a CPU it may join lanes.
  Library,  ///< immediates: {Op}. The platform's float32 or float64 function (libm's or CUDA's), lane by lane.

  // Lanes.
  Splat,    ///< A scalar in every lane.
  Shuffle,  ///< (a[, b]), of one type; immediates: for each result lane, a lane of `a` followed by `b`.
  Any,      ///< Whether any lane of a bool is true.

  // Memory. Offsets are int32 or int64 and count elements. A scalar offset reaches consecutive elements; a vector
  // gathers or scatters. Lanes whose mask is false touch no memory, and load zero.
  Load,      ///< (buffer, offset[, mask]); immediates: {alignment in bytes}.
  Store,     ///< (buffer, offset, value[, mask]); immediates: {alignment in bytes}.
  Stream,    ///< (buffer, offset, value). A store that bypasses the cache if the address allows.
  Prefetch,  ///< (buffer, offset); immediates: {cache level, 1 or 2}. Any address is harmless.
  Local,     ///< immediates: {count}. A buffer private to the thread: on its stack, or in GPU registers.
  /// (status, failed, index, extent). If any lane has failed, records one such in the int64 buffer `status` as
  /// {1, index, extent}. `extent` is a scalar.
  Fault,

  // Variables and control. These hold a `body`, whose values are not visible after it.
  Variable,  ///< (initial value). Read by `Get`, written by `Set`.
  Get,       ///< (variable).
  Set,       ///< (variable, value).
  For,       ///< (begin, end, step > 0); its value is the counter. immediates: {1 to unroll fully, else 0}.
  If,        ///< (scalar condition).
  While,     ///< (bool variable). Repeats while the variable is true.

  // CPU only.
  TaskBegin,  ///< This call runs the tasks in [TaskBegin, TaskEnd).
  TaskEnd,
  Scratch,  ///< (byte offset). A buffer in this thread's 64-byte aligned `Launch::scratch_bytes`.
  /// (value, rare, operands...); immediates: {Op}. `value`, with `Library` of the operands in the lanes where `rare`
  /// holds. It costs one branch when there are none, and unlike an `If` it is pure.
  Patch,
  /// Holds a `body`, which becomes a function of its own, so that nothing around it competes for its registers. It may
  /// use no variable from outside.
  Routine,
  Native,  ///< immediates: {Native, its own...}. Needs `Features::avx512`.

  // GPU only. Grids and blocks have one dimension; the ids are int32.
  ThreadId,
  BlockId,
  BlockSize,
  Shared,     ///< immediates: {count}. A 16-byte aligned buffer that the block shares.
  Barrier,    ///< Waits for the whole block.
  WarpXor,    ///< (value, lane mask). The value held by the thread whose lane id differs by the mask.
  WarpUp,     ///< (value, distance). The value held by the thread that many lanes lower, or else its own.
  WarpIndex,  ///< (value, lane id).
};

/// AVX-512 instructions on float32 or float64 that shorten the elementary functions.
enum class Native : uint8_t {
  Scale,           ///< (x, n). `x * 2^floor(n)`, rounded once.
  Exponent,        ///< `floor(log2(|x|))`, as a float.
  Mantissa,        ///< `x` scaled by a power of two into [0.75, 1.5); NaN if it is negative.
  Reciprocal,      ///< `1 / x` to 14 bits.
  ReciprocalRoot,  ///< `1 / sqrt(x)` to 14 bits.
  Lookup,          ///< Immediates: the bits of 64 or 128 bytes of floats. The one that the operand's low bits choose.
  /// (sum, a, b). A float32 `sum`, plus the products of the two bfloat16 in each lane of `a` and `b`. It flushes
  /// subnormals, and needs `Features::bfloat16_pairs`.
  DotPairs,
};

enum BufferFlags : uint8_t {
  kReadOnly = 0,  ///< No kernel instruction writes this memory, so loads from it are pure.
  kWritable = 1,
};

struct Instruction {
  Opcode opcode = Opcode::Constant;
  Type type;
  std::vector<Value> operands;
  std::vector<int64_t> immediates;
  std::vector<Value> body;
};

/// A function in structured SSA form, with every decision about tiling, masking and order already made.
struct Kernel {
  std::string name;  ///< A C identifier made by Thor, never from a user's text.
  int parameter_count = 0;
  int max_block_size = 0;  ///< GPU only.
  std::vector<Instruction> instructions;
  std::vector<Value> body;

  const Instruction& operator[](Value value) const { return instructions[value.id]; }
};

/// What the target offers. It decides how operations expand, so an emitter never meets what it cannot translate.
struct Features {
  bool fma = false;
  bool float16_conversion = false;  ///< `Convert` between float16 and float32.
  bool avx512 = false;
  bool bfloat16_pairs = false;
  bool gpu = false;  ///< Scalar hardware with a fast `Library`.
  bool fast_math = false;
};

std::string to_string(Opcode opcode);
std::string to_string(Type type);
/// Shows every field, so equal text means equal kernels.
std::string to_string(const Kernel& kernel);

}  // namespace thor::kernel
