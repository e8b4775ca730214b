#include "python.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "cuda/runtime/memory_pool.h"
#include "gil.h"
#include "support/format.h"
#include "targets.h"

namespace thor::python {
namespace {

using cuda::Event;
using cuda::Stream;

constexpr auto kReference = nb::rv_policy::reference;
constexpr auto kUnlocked = nb::call_guard<WithoutGil>();

/// Does nothing on the CPU, which queues no work.
template <void (cuda::Gpu::*method)()>
void on_gpu(Device& device) {
  if (!device.is_host()) (cuda::gpu(device).*method)();
}

std::pair<size_t, size_t> free_and_total_bytes(Device& device) {
  const cuda::ContextScope api = cuda::gpu(device).enter();
  std::pair<size_t, size_t> bytes;
  api->check(api->memory_info(&bytes.first, &bytes.second), "reading the GPU's memory size");
  return bytes;
}

void bind_device(nb::module_& module) {
  nb::class_<Device>(module, "Device", "Somewhere to keep arrays and run kernels.")
      .def_prop_ro("name", &Device::name, "`cpu`, `cuda:0`, ...")
      .def_prop_ro("description", &Device::description, "The hardware, in words.")
      .def_prop_ro(
          "target", [](const Device& device) { return device.backend().name(); }, "What its kernels are compiled for.")
      .def("synchronize", &on_gpu<&cuda::Gpu::synchronize>, kUnlocked, "Waits for all of a GPU's work.")
      .def("empty_cache", &on_gpu<&cuda::Gpu::empty_cache>, kUnlocked,
           "Returns the GPU memory that Thor keeps for reuse, so that other libraries can have it.")
      .def("__str__", &Device::name)
      .def("__repr__", [](const Device& device) { return format("<{}: {}>", device.name(), device.description()); })
      .def("__hash__", [](const Device& device) { return nb::hash(nb::cast(device.name())); })
      .def(
          "__eq__", [](const Device& device, nb::handle other) { return device.name() == nb::str(other).c_str(); },
          nb::arg("other").none());
  module.def("find_device", &find_device, kReference, kUnlocked);
  module.def("devices", &devices, kReference, kUnlocked);
  module.def("driver_version", &cuda::driver_version, kUnlocked);
  module.def("gpu_memory", [](Device& device) {
    const cuda::MemoryPool::Usage usage = cuda::gpu(device).memory().usage();
    return std::pair(usage.reserved_bytes, usage.idle_bytes);
  });
  module.def("gpu_capacity", &free_and_total_bytes, kUnlocked);
  module.def("gpu_multiprocessors",
             [](Device& device) { return cuda::gpu(device).attribute(cuda::Attribute::MultiprocessorCount); });
}

void bind_streams(nb::module_& module) {
  nb::class_<Stream>(module, "Stream")
      .def_static("current", [](Device& device) { return cuda::current_stream(cuda::gpu(device)); })
      .def_static("from_handle",
                  [](Device& device, uintptr_t handle) { return Stream::from_handle(cuda::gpu(device), handle); })
      .def_static(
          "device_of", [](uintptr_t handle) -> Device& { return cuda::gpu_of(reinterpret_cast<StreamHandle>(handle)); },
          kReference)
      .def_prop_ro("handle", [](Stream stream) { return reinterpret_cast<uintptr_t>(stream.handle); })
      .def("distinct", &Stream::distinct)
      .def("push", [](Stream stream) { cuda::push_stream(stream); })
      .def_static("pop", &cuda::pop_stream)
      .def(
          "record",
          [](Stream stream, bool timing) { return std::make_unique<Event>(stream, stream.capture().id, timing); },
          kUnlocked)
      .def(
          "wait", [](Stream stream, const Event& event) { stream.wait(event, stream.capture().id); }, kUnlocked)
      .def(
          "synchronize",
          [](Stream stream) {
            stream.synchronize();
            stream.gpu->settle();
          },
          kUnlocked);

  nb::class_<cuda::OwnedStream>(module, "OwnedStream")
      .def(
          "__init__", [](cuda::OwnedStream* self, Device& device) { new (self) cuda::OwnedStream(cuda::gpu(device)); },
          kUnlocked)
      .def("get", &cuda::OwnedStream::get);

  nb::class_<Event>(module, "Event")
      .def("is_done", &Event::is_done, kUnlocked)
      .def(
          "synchronize",
          [](const Event& event) {
            event.synchronize();
            event.gpu().settle();
          },
          kUnlocked)
      .def("milliseconds_until", &Event::milliseconds_until, kUnlocked);
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_device(module);
  bind_streams(module);
}

}  // namespace thor::python
