#include "cpu/guard_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <new>
#include <vector>

#include "cpu/device.h"
#include "cpu/object_loader.h"
#include "runtime/float_mode.h"
#include "runtime/kernel_cache.h"
#include "runtime/steps.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace thor::cpu {
namespace {

constexpr std::byte kUnwritten{0xFF};     // A NaN in every float type.
constexpr int64_t kGuardBytes = 1 << 20;  // So that a stray row, as well as a stray element, lands in it.
constexpr int64_t kPromisedAlignment = 64;

/// The end of a buffer that touches a guard.
enum class GuardedEnd : uint8_t { Start, Finish };

/// Memory between two guards.
class GuardedBlock {
 public:
  GuardedBlock(int64_t bytes, GuardedEnd end, int64_t alignment = 1) : bytes_(bytes) {
    const int64_t room = round_up(bytes, getpagesize());
    void* const mapping = mmap(nullptr, room + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    pages_ = {static_cast<std::byte*>(mapping) + kGuardBytes, static_cast<size_t>(room)};
    allow(PROT_READ | PROT_WRITE);
    std::ranges::fill(pages_, kUnwritten);
    data_ = pages_.data() + (end == GuardedEnd::Start ? 0 : room - round_up(bytes, alignment));
  }
  ~GuardedBlock() { munmap(pages_.data() - kGuardBytes, pages_.size() + 2 * kGuardBytes); }
  GuardedBlock(const GuardedBlock&) = delete;
  GuardedBlock& operator=(const GuardedBlock&) = delete;

  std::byte* data() const { return data_; }

  void allow(int access) const {
    if (mprotect(pages_.data(), pages_.size(), access) != 0) throw std::bad_alloc();
  }

  void check_margins() const {
    const auto is_intact = [](const std::byte* from, const std::byte* to) {
      return std::count(from, to, kUnwritten) == to - from;
    };
    ensure(is_intact(pages_.data(), data_) && is_intact(data_ + bytes_, pages_.data() + pages_.size()),
           "a kernel wrote outside a buffer");
  }

 private:
  int64_t bytes_;
  std::span<std::byte> pages_;
  std::byte* data_;
};

class GuardedFunction final : public Function {
 public:
  GuardedFunction(const Image& image, GuardedEnd end) : code_(image), end_(end) {}

  void launch(const Launch& launch, std::span<const uint64_t> parameters, StreamHandle /*stream*/) const override {
    const GuardedBlock slots(static_cast<int64_t>(parameters.size_bytes()), end_);
    std::ranges::copy(std::as_bytes(parameters), slots.data());
    slots.allow(PROT_READ);
    const GuardedBlock scratch(launch.scratch_bytes, end_, kPromisedAlignment);
    const IeeeFloatMode float_mode;
    code_.entry<void(const void*, int64_t, int64_t, void*)>()(slots.data(), 0, launch.tasks, scratch.data());
    scratch.check_margins();
  }

 private:
  LoadedImage code_;
  GuardedEnd end_;
};

class GuardedDevice final : public Device {
 public:
  explicit GuardedDevice(GuardedEnd end) : end_(end) {}

  std::string name() const override { return device().name(); }
  std::string description() const override { return device().description(); }
  bool is_host() const override { return true; }
  const Backend& backend() const override { return device().backend(); }
  std::shared_ptr<const Function> load(std::string_view binary, const std::string& entry) override {
    return std::make_shared<GuardedFunction>(link_object(binary, entry), end_);
  }

 private:
  GuardedEnd end_;
};

Device& guarded_device(GuardedEnd end) {
  static auto& devices = *new std::array{GuardedDevice(GuardedEnd::Start), GuardedDevice(GuardedEnd::Finish)};
  return devices[static_cast<size_t>(end)];
}

/// The bytes from an input's lowest element to its highest.
std::span<std::byte> footprint(const Node& input, void* first_element) {
  auto* low = static_cast<std::byte*>(first_element);
  if (input.type.size() == 0) return {low, low};
  const int64_t element = size_of(input.type.dtype);
  std::byte* high = low + element;
  for (int axis = 0; axis < input.type.rank(); ++axis) {
    const int64_t reach = input.as<InputAttrs>().strides[axis] * (input.type.shape[axis] - 1) * element;
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

class GuardedRun {
 public:
  GuardedRun(const Plan& plan, GuardedEnd end) : plan_(plan), end_(end) {}

  void add_input(const Node& input, void* first_element, bool is_written) {
    const std::span<std::byte> home = footprint(input, first_element);
    const GuardedBlock& block = blocks_.emplace_back(std::ssize(home), end_);
    std::ranges::copy(home, block.data());
    inputs_.push_back(block.data() + (static_cast<std::byte*>(first_element) - home.data()));
    if (is_written) {
      updates_.push_back({home, {home.begin(), home.end()}, block.data()});
    } else {
      block.allow(PROT_READ);
    }
  }

  void run() {
    for (const PlannedBuffer& buffer : plan_.buffers) {
      const bool is_input = buffer.role == PlannedBuffer::Role::Input;
      buffers_.push_back(is_input ? inputs_[buffer.place] : blocks_.emplace_back(buffer.type.bytes(), end_).data());
    }
    launch_stages();
    for (const GuardedBlock& block : blocks_) block.check_margins();
  }

  void write_back(std::span<void* const> outputs) const {
    for (size_t id = 0; id < buffers_.size(); ++id)
      if (const PlannedBuffer& buffer = plan_.buffers[id]; buffer.role == PlannedBuffer::Role::Output)
        std::copy_n(buffers_[id], buffer.type.bytes(), static_cast<std::byte*>(outputs[buffer.place]));
    for (const Update& update : updates_)
      for (size_t at = 0; at < update.home.size(); ++at)
        if (update.after[at] != update.before[at]) update.home[at] = update.after[at];
  }

 private:
  /// Only the bytes that changed go back, since another input may lie between this one's elements.
  struct Update {
    std::span<std::byte> home;
    std::vector<std::byte> before;
    const std::byte* after;
  };

  void launch_stages() {
    const auto functions = load_kernels(*plan_.backend, plan_.kernels, guarded_device(end_));
    auto function = functions.begin();
    for (const PlannedKernel& kernel : plan_.kernels) {
      const GuardedBlock workspace(kernel.schedule.workspace_bytes, end_, kPromisedAlignment);
      for (const Stage& stage : kernel.schedule.stages) {
        std::vector<uint64_t> parameters(stage.arguments.size());
        std::ranges::transform(stage.arguments, parameters.begin(),
                               [&](const Argument& argument) { return contents(argument, workspace.data()); });
        if (stage.launch.tasks > 0) (*function)->launch(stage.launch, parameters, nullptr);
        ++function;
        status_.check();
      }
      workspace.check_margins();
    }
  }

  uint64_t contents(const Argument& argument, const std::byte* workspace) {
    uint64_t bits = 0;
    switch (argument.kind) {
      case Argument::Kind::Literal: return argument.value;
      case Argument::Kind::Buffer: return reinterpret_cast<uintptr_t>(buffers_[argument.value]);
      case Argument::Kind::Status: return reinterpret_cast<uintptr_t>(&status_);
      case Argument::Kind::Workspace: return reinterpret_cast<uintptr_t>(workspace + argument.value);
      case Argument::Kind::Scalar:
        std::memcpy(&bits, buffers_[argument.value], size_of(plan_.buffers[argument.value].type.dtype));
    }
    return bits;
  }

  const Plan& plan_;
  GuardedEnd end_;
  std::deque<GuardedBlock> blocks_;
  std::vector<std::byte*> inputs_;
  std::vector<std::byte*> buffers_;  ///< Indexed by `BufferId`.
  std::vector<Update> updates_;
  Status status_;
};

}  // namespace

void run_between_guard_pages(const Graph& graph, const Plan& plan, std::span<void* const> inputs,
                             std::span<void* const> outputs) {
  for (const GuardedEnd end : {GuardedEnd::Start, GuardedEnd::Finish}) {
    GuardedRun run(plan, end);
    for (int position = 0; position < std::ssize(inputs); ++position) {
      const bool is_written = std::ranges::count(graph.outputs(), std::optional(position), &Output::overwrites) > 0;
      run.add_input(graph[graph.inputs()[position]], inputs[position], is_written);
    }
    run.run();
    if (end == GuardedEnd::Finish) run.write_back(outputs);
  }
}

}  // namespace thor::cpu
