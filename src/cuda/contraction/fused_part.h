#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/contraction/axis.h"
#include "cuda/contraction/part.h"
#include "cuda/schedule/divisor.h"
#include "nest/contraction.h"
#include "nest/evaluator.h"
#include "runtime/backend.h"

namespace thor::cuda {

/// What `FusedPart` needs before its evaluator can be made.
struct FusedPartCode {
  explicit FusedPartCode(const CompileOptions& options);
  kernel::Builder code;
  kernel::Parameters slots{code};
};

/// Generates a struct with one method, which evaluates some of a nest's expressions at a point of a `Space`:
///   struct Left {
///     const char* p5; u64 p6;  // Buffers, extents and strides, so that other shapes share the code.
///     void compute(i32 p0, i32 p1, i32 p2, bool p3, void* p4) const { ... }
///   };
/// The method takes the three coordinates, whether they are inside the space, and memory in registers to work on.
class FusedPart : private FusedPartCode, public kernel::Evaluator {
 public:
  /// Each call covers `lanes` consecutive steps along `space[lane_axis]`.
  FusedPart(const kernel::Nest& nest, const CompileOptions& options, const Space& space, int lane_axis, int lanes);

  using Evaluator::offsets;
  using Evaluator::store;
  using Evaluator::value;

  kernel::Builder& instructions() { return builder; }
  /// Whether the point is inside the space, and all of `masks` keep it.
  kernel::Value is_kept_by(const std::vector<kernel::Mask>& masks);
  /// `value` converted to `dtype`, as `astype` does.
  kernel::Value cast(kernel::Value value, DType dtype);

  /// Takes `condition` to be `truth`.
  void assume(kernel::ExprId condition, bool truth) { define(condition, builder.constant({DType::Bool, truth})); }
  /// Takes the value of `id` from `position` in the method's last parameter, which points to elements of `dtype`.
  void receive(kernel::ExprId id, DType dtype, int position = 0);
  /// Writes `value` there, with `lanes` lanes.
  void reply(kernel::Value value, int lanes);

  /// `traits` are further members.
  Part finish(std::string_view name, std::string_view method, std::string_view traits);

 private:
  void bind_axis(const Axis& axis, kernel::Value coordinate, int lanes);

  void run_reduction(kernel::ExprId reduction) override;
  kernel::Value step_scan(kernel::ExprId scan) override;
  kernel::Value divide(kernel::ExprId quotient, kernel::Value dividend) override;
  int alignment(const kernel::Memory& memory, DType dtype, const kernel::Index& index) const override;

  kernel::Value inside_;
  int lanes_;
  std::map<kernel::ExprId, Divisor> divisors_;
};

}  // namespace thor::cuda
