#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/shape.h"
#include "runtime/backend.h"
#include "runtime/launch.h"

namespace thor {

struct PlannedBuffer {
  enum class Role : uint8_t { Input, Output, Temporary };
  Role role = Role::Temporary;
  int64_t place = 0;  ///< The position among the inputs or outputs, or the byte offset among the temporaries.
  TensorType type;
};

/// One node that a kernel computes.
struct PlannedOperation {
  std::string name;
  TensorType type;
  Origin origin;
  bool is_stored = false;
  std::string reason;  ///< Why its readers could not compute it themselves; empty unless it is stored for them.
};

/// What a plan is made from. It is far smaller than the plan, so executables keep it in the plan's place.
struct PlanRequest {
  Graph graph;
  const Backend* backend = nullptr;
  CompileOptions options;
};

struct Plan;

struct PlannedKernel {
  /// `map`, `reduce`, `scan`, `scatter`, `sort`, `contract`, `attention`, `branch`, `loop` or `host`.
  std::string kind;
  std::vector<std::shared_ptr<const Plan>> bodies;  ///< A branch's two sides, or a loop's start and one trip.
  Schedule schedule;
  int64_t workspace_place = 0;  ///< The byte offset of the schedule's workspace among the temporaries.

  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  std::string fused;     ///< The operations in it.
  std::string boundary;  ///< Why it is not part of a later kernel; empty if it only writes results.
  int64_t bytes_moved = 0;
  int64_t flops = 0;
  std::vector<PlannedOperation> operations;  ///< Operands first. Views are left out, unless they are stored.
  /// For each of `reads` and `writes`. Empty for a kernel that fuses nothing, which takes whole arrays.
  std::vector<int64_t> bytes_read;
  std::vector<int64_t> bytes_written;

  std::string source() const;  ///< Of every stage.
};

/// A program for one target and one set of shapes, complete but for its machine code.
struct Plan {
  const Backend* backend = nullptr;
  std::vector<PlannedBuffer> buffers;  ///< Indexed by `BufferId`.
  std::vector<PlannedKernel> kernels;  ///< In the order they run.
  int64_t peak_bytes = 0;              ///< The size of the one block that holds every temporary.
  std::shared_ptr<const PlanRequest> request;
};

/// Of one run. A branch counts as its dearer side, and a loop of unknown length as one trip.
int64_t bytes_moved(const Plan& plan);
int64_t flops(const Plan& plan);

std::string to_string(const Plan& plan);

}  // namespace thor
