#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernel/kernel.h"

namespace thor {

class Device;
class Function;

using BufferId = int32_t;

/// What fills one 8-byte parameter slot of a kernel.
struct Argument {
  enum class Kind : uint8_t {
    Literal,    ///< `value` is the bits: an extent, a stride or a constant.
    Buffer,     ///< `value` is a `BufferId`: the address of its element at index zero.
    Scalar,     ///< `value` is the `BufferId` of an input passed by value: its contents.
    Status,     ///< The address of three int64, zero at first, where `Fault` records a bad index.
    Workspace,  ///< `value` is a byte offset into the memory that the stages of one kernel share: its address.
  };
  Kind kind = Kind::Literal;
  int64_t value = 0;
};

struct Launch {
  int64_t tasks = 1;          ///< CPU: independent pieces of work. GPU: blocks.
  int block_size = 1;         ///< GPU: threads in a block.
  int shared_bytes = 0;       ///< GPU: dynamic shared memory.
  int64_t scratch_bytes = 0;  ///< CPU: memory that each thread needs.
  bool parallel = false;      ///< CPU: whether the work repays waking other threads.
};

/// A kernel, which many shapes share, with the values that fit it to one.
struct ScheduledKernel {
  kernel::Kernel kernel;
  std::vector<Argument> arguments;
  Launch launch;
};

/// Code that needs no compilation: a backend's own kernel, a routine of Thor's, or a call to a library.
class Prebuilt {
 public:
  virtual ~Prebuilt() = default;
  /// Called for each executable, from any thread: keep what is dear to make.
  virtual std::shared_ptr<const Function> load(Device& device) const = 0;
};

/// One launch.
struct Stage {
  std::string entry;
  std::string source;                        ///< What `Backend::compile` takes; only for reading if `prebuilt`.
  std::shared_ptr<const Prebuilt> prebuilt;  ///< If present, it runs in place of `source`.
  std::vector<Argument> arguments;
  Launch launch;
  bool waits = false;  ///< It makes the host wait for earlier work, so a GPU cannot capture it in a graph.
};

/// How a target runs one kernel of a plan. Most are one stage; packing operands or merging partial results adds more.
struct Schedule {
  std::vector<Stage> stages;    ///< In the order they run.
  int64_t workspace_bytes = 0;  ///< Uninitialised, aligned to 256 bytes on a GPU and 64 on the host.
  std::string method;           ///< For the plan, where there is a choice: `cuBLASLt`, `tensor cores`, ...
};

}  // namespace thor
