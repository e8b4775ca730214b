#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/op.h"
#include "ir/scalar.h"
#include "nest/index.h"

namespace thor::kernel {

using LoopId = int;
using LoopSet = uint64_t;
inline constexpr int kMaxLoops = 64;
constexpr LoopSet only(LoopId loop) { return LoopSet{1} << loop; }
constexpr bool contains(LoopSet loops, LoopId loop) { return (loops & only(loop)) != 0; }
LoopSet loop_set(const std::vector<LoopId>& loops);

inline constexpr ExprId kNoExpr = -1;

/// A loop that runs from zero to its extent, or to `limit` (which is positive) if that is less.
struct Range {
  LoopId loop = 0;
  std::optional<Index> limit;
  bool operator==(const Range&) const = default;
};

/// A buffer, as one kernel sees it.
struct Memory {
  int32_t id = 0;        ///< Its `BufferId` in the plan.
  bool aligned = false;  ///< Index zero is known to lie on a 16-byte boundary.
  bool written = false;  ///< This kernel stores to it.
  bool partial = false;  ///< It is a temporary that a reduction filled.
  bool operator==(const Memory&) const = default;
};

enum class ExprKind : uint8_t {
  // The terms of an `Index`.
  Counter,   ///< Of `range.loop`.
  Quotient,  ///< `index / number`, where `index` is never negative.
  Checked,   ///< (position[, guard]) brought into `[0, number)`; a fault if it is out of range where the guard holds.

  Position,     ///< `index` as an int64.
  NonNegative,  ///< `index >= 0`.
  Literal,      ///< The constant with the bits `number`, compiled in.
  Uniform,      ///< Likewise, but passed as a parameter, so that other values share the kernel.
  Argument,     ///< The input `memory`, which is passed by value.
  Load,         ///< ([guard]) `memory[index]`. Where the guard is false, `index` may be out of bounds.
  Elementwise,  ///< `op` of the operands.
  After,        ///< (value, check): `value`, with `check` evaluated even if nothing else needs it.
  Reduce,       ///< (body) combined by `reduction` over `range`, whose loop it binds.
  Scan,         ///< (body) combined by `reduction` over the iterations of `range.loop` so far. Never nested in a
                ///< second inner loop.
};

struct Expr {
  ExprKind kind = ExprKind::Literal;
  DType dtype = DType::I64;
  std::vector<ExprId> operands;
  Index index;
  int64_t number = 0;
  Op op = Op::Constant;
  bool accumulates = false;  ///< An addition that adds a term to a sum, and so need not be exact as the user's are.
  Reduction reduction = Reduction::Sum;
  Range range;
  Memory memory;
  LoopSet loops = 0;  ///< The loops that its value depends on. `Expressions` fills this in.

  Scalar scalar() const { return {dtype, static_cast<uint64_t>(number)}; }
  /// The operands, and the terms of `index` and of the range's limit.
  std::vector<ExprId> dependencies() const;
  bool operator==(const Expr&) const = default;
};

struct Bounds {
  Dim low = 0;
  Dim high = 0;
};

/// A pure, simplified expression DAG over loop counters. Equal expressions have one id, and ids are a topological
/// order. Reductions of equal length share a loop where they can, so what two passes over a row both compute is one
/// expression.
class Expressions {
 public:
  const Expr& operator[](ExprId id) const { return exprs_[id]; }
  ExprId size() const { return static_cast<ExprId>(exprs_.size()); }

  LoopId add_loop(Dim extent);
  int loop_count() const { return static_cast<int>(extents_.size()); }
  Dim extent(LoopId loop) const { return extents_[loop]; }
  Dim iterations(LoopSet loops) const;  ///< The product of their extents; it saturates.
  /// The same loops and no expressions.
  Expressions without_expressions() const;
  void set_extent(LoopId loop, Dim extent) { extents_[loop] = extent; }  ///< Before any expression uses the loop.

  Index counter(LoopId loop);
  Index quotient(const Index& dividend, Dim divisor);  ///< Rounds down.
  Index checked(ExprId position, Dim extent, ExprId guard);

  ExprId literal(Scalar value);
  ExprId non_negative(const Index& index);
  ExprId both(ExprId a, ExprId b);  ///< For guards, where `kNoExpr` is true.
  ExprId load(Memory memory, DType dtype, Index index, ExprId guard);
  ExprId elementwise(Op op, DType dtype, std::vector<ExprId> operands);
  ExprId reduce(Reduction reduction, Range range, ExprId body);
  /// Any other expression, as it is.
  ExprId add(Expr expr);

  std::optional<bool> truth(ExprId condition) const;  ///< If it is a literal.
  LoopSet loops(const Index& index) const;
  LoopSet loops(const Coordinates& coordinates) const;
  Bounds bounds(const Index& index) const;
  std::optional<LoopId> as_counter(const Index& index) const;
  /// How far `index` moves for one step of `loop`, unless that varies.
  std::optional<Dim> stride(const Index& index, LoopId loop) const;

 private:
  std::optional<Index> exact_quotient(const Index& dividend, Dim divisor) const;

  std::vector<Dim> extents_;
  std::deque<Expr> exprs_;  // References stay valid as it grows.
  std::vector<Bounds> bounds_;
  std::unordered_multimap<uint64_t, ExprId> by_hash_;
};

}  // namespace thor::kernel
