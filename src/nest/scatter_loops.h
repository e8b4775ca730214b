#pragma once

#include <functional>
#include <span>

#include "nest/evaluator.h"

namespace thor::kernel {

/// What both targets' schedules of a scatter share. Its nest has one store and no reductions. The rows reach different
/// elements; the store's own loops may reach the same one, and so run in order.
class ScatterLoops : public Evaluator {
 public:
  ScatterLoops(Builder& builder, Parameters& parameters, const Nest& nest)
      : Evaluator(builder, parameters, nest, DType::I64) {}

 protected:
  const Store& target() const { return nest.stores[0]; }
  /// Runs `body` with `rows` at their iteration `number`, counted in row-major order.
  void at_rows(std::span<const LoopId> rows, Value number, const std::function<void()>& body);
  /// Runs `body` for each iteration of the store's own loops from `depth` inwards.
  void in_order(const std::function<void()>& body, size_t depth = 0);
  void apply_value() { store(target(), value(target().value)); }

 private:
  void run_reduction(ExprId reduction) override;
  Value step_scan(ExprId scan) override;
};

}  // namespace thor::kernel
