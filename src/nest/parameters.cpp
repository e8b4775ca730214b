#include "nest/parameters.h"

#include <algorithm>
#include <utility>

namespace thor::kernel {

int Parameters::slot_of(Argument::Kind kind, int64_t value) {
  const auto same = [&](const Argument& other) { return other.kind == kind && other.value == value; };
  const bool is_shared = kind != Argument::Kind::Literal && kind != Argument::Kind::Workspace;
  const auto known = is_shared ? std::ranges::find_if(arguments_, same) : arguments_.end();
  const auto slot = static_cast<int>(known - arguments_.begin());
  if (known == arguments_.end()) arguments_.push_back({kind, value});
  return slot;
}

Value Parameters::scalar(Scalar value) {
  return builder_.parameter(slot_of(Argument::Kind::Literal, static_cast<int64_t>(value.bits)), value.dtype);
}

Value Parameters::buffer(Memory memory, DType dtype) {
  return builder_.buffer(slot_of(Argument::Kind::Buffer, memory.id), dtype, memory.written ? kWritable : kReadOnly);
}

Value Parameters::argument(Memory memory, DType dtype) {
  return builder_.parameter(slot_of(Argument::Kind::Scalar, memory.id), dtype);
}

Value Parameters::workspace(int64_t byte_offset, DType dtype, bool written) {
  return builder_.buffer(slot_of(Argument::Kind::Workspace, byte_offset), dtype, written ? kWritable : kReadOnly);
}

Value Parameters::status() { return builder_.buffer(slot_of(Argument::Kind::Status, 0), DType::I64, kWritable); }

ScheduledKernel Parameters::finish(std::string name, Launch launch) {
  Kernel kernel = builder_.finish(std::move(name), static_cast<int>(arguments_.size()));
  return {std::move(kernel), std::move(arguments_), launch};
}

}  // namespace thor::kernel
