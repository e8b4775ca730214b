#include "calls/machine.h"

#include <cstring>

#include "cuda/runtime/executable.h"
#include "runtime/interruption.h"
#include "runtime/stats.h"

namespace thor::calls {
namespace {

void count_launches(const Steps& steps) {
  stats().launches.fetch_add(std::ssize(steps.all()), std::memory_order_relaxed);
}

class HostMachine final : public Machine {
 public:
  void run(const Steps& steps, const Frame& frame, StreamHandle stream) const override {
    InterruptionTimer interruptions;
    for (const Step& step : steps.all()) {
      if (!steps.is_brief()) interruptions.poll();
      step.run(frame, stream);
      frame.status->check();
    }
    count_launches(steps);
  }
  void copy(void* to, const void* from, size_t bytes, StreamHandle /*stream*/) const override {
    std::memcpy(to, from, bytes);
  }
  void download(void* host, const void* from, size_t bytes, StreamHandle stream) const override {
    copy(host, from, bytes, stream);
  }
  void upload(void* to, const void* host, size_t bytes, StreamHandle stream) const override {
    copy(to, host, bytes, stream);
  }
  void wait(const Status& /*status*/, StreamHandle /*stream*/) const override {}
};

class GpuMachine final : public Machine {
 public:
  explicit GpuMachine(cuda::Gpu& gpu) : gpu_(gpu) {}

  void run(const Steps& steps, const Frame& frame, StreamHandle stream) const override {
    for (const Step& step : steps.all()) {
      if (cuda::needs_parameter_table(step)) {
        cuda::Submission work(named(stream).distinct());
        cuda::launch(work, step, frame);
      } else {
        step.run(frame, stream);
      }
    }
    count_launches(steps);
  }
  void copy(void* to, const void* from, size_t bytes, StreamHandle stream) const override {
    const cuda::Driver& api = cuda::driver();
    api.check(api.copy_on_device(cuda::address_of(to), cuda::address_of(from), bytes, stream), "copying on the GPU");
  }
  void download(void* host, const void* from, size_t bytes, StreamHandle stream) const override {
    const cuda::Driver& api = cuda::driver();
    api.check(api.copy_to_host(host, cuda::address_of(from), bytes, stream), "copying from the GPU");
  }
  void upload(void* to, const void* host, size_t bytes, StreamHandle stream) const override {
    const cuda::Driver& api = cuda::driver();
    api.check(api.copy_to_device(cuda::address_of(to), host, bytes, stream), "copying to the GPU");
  }
  void wait(const Status& status, StreamHandle stream) const override {
    named(stream).synchronize();
    gpu_.settle();  // First, since it clears the status if that is the GPU's own.
    status.check();
  }

 private:
  cuda::Stream named(StreamHandle stream) const { return {&gpu_, stream}; }

  cuda::Gpu& gpu_;
};

}  // namespace

std::unique_ptr<const Machine> Machine::of(Device& device) {
  if (device.is_host()) return std::make_unique<HostMachine>();
  return std::make_unique<GpuMachine>(cuda::gpu(device));
}

bool Machine::is_true(const void* predicate, const Status& status, StreamHandle stream) const {
  uint8_t value = 0;
  download(&value, predicate, sizeof(value), stream);
  wait(status, stream);
  return value != 0;
}

}  // namespace thor::calls
