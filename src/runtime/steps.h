#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/device.h"
#include "runtime/plan.h"
#include "runtime/profiler.h"

namespace thor {

/// What `Opcode::Fault` writes.
struct Status {
  int64_t failed = 0;
  int64_t index = 0;
  int64_t extent = 0;

  void check() const;  ///< Throws `IndexError`.
};

/// The memory of one run.
struct Frame {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  std::byte* temporaries = nullptr;
  Status* status = nullptr;
};

/// An `Argument` with its buffer looked up.
struct Slot {
  enum class Source : uint8_t { Literal, Input, Output, Temporary, Scalar, Status };
  Source source = Source::Literal;
  int scalar_bytes = 0;
  int64_t value = 0;  ///< The bits of a literal, or a buffer's place.

  uint64_t contents(const Frame& frame) const;
};

/// One launch.
struct Step {
  std::shared_ptr<const Function> function;
  Launch launch;
  std::vector<Slot> slots;
  KernelSite site;

  void run(const Frame& frame, StreamHandle stream) const;
  void run_with(std::span<const uint64_t> parameters, StreamHandle stream) const;
};

/// A plan's stages with their code loaded on a device: what the host's executables and a GPU's have in common.
class Steps {
 public:
  Steps(const Plan& plan, Device& device);

  std::span<const Step> all() const { return steps_; }
  size_t temporary_bytes() const { return temporary_bytes_; }
  bool is_brief() const { return is_brief_; }  ///< Whether a run on the host takes only microseconds.
  bool checks_indices() const { return checks_indices_; }

  /// It still lacks the temporaries and the status.
  Frame frame(std::span<void* const> inputs, std::span<void* const> outputs) const;

 private:
  void add(const Stage& stage, const PlannedKernel& kernel, std::shared_ptr<const Function> function, const Plan& plan);

  std::vector<Step> steps_;
  size_t temporary_bytes_;
  bool is_brief_;
  bool checks_indices_ = false;
  size_t inputs_needed_ = 0;
  size_t outputs_needed_ = 0;
};

}  // namespace thor
