// Entry points for tests, which python/emulator/__init__.py wraps and describes.

#include <cinttypes>
#include <utility>

#include "driver/stream.h"
#include "machine/device_memory.h"

namespace thor::emulator {
namespace {

template <typename Body>
void control(const Body& body) {
  call("a control", Needs::Nothing, body);
}

/// Text that lasts until the thread's next question.
template <typename Body>
const char* answer(const Body& body) {
  thread_local std::string kept;
  control([&] { kept = body(); });
  return kept.c_str();
}

std::string joined(const std::vector<std::string>& parts, const char* separator) {
  std::string whole;
  for (const std::string& part : parts) whole += (whole.empty() ? "" : separator) + part;
  return whole;
}

}  // namespace

THOR_EXPORT void emulator_drain() {
  control([] {
    for (Device& device : devices()) synchronize(device);
  });
}

THOR_EXPORT void emulator_start_recording() {
  control([] { controls().recording = true; });
}

THOR_EXPORT const char* emulator_stop_recording() {
  return answer([] {
    controls().recording = false;
    return "[" + joined(std::exchange(controls().launches, {}), ", ") + "]";
  });
}

THOR_EXPORT const char* emulator_take_faults() {
  return answer([] {
    for (Device& device : devices()) device.sticky_error = Result::Success;
    forget_explanations();
    return joined(std::exchange(controls().faults, {}), "\f");
  });
}

THOR_EXPORT const char* emulator_statistics() {
  return answer([] {
    std::vector<std::string> calls;
    std::vector<std::string> bytes;
    for (const auto& [name, count] : controls().calls) calls.push_back(text(R"("%s": %)" PRIu64, name.c_str(), count));
    for (const Device& device : devices()) bytes.push_back(std::to_string(allocated_bytes(device.ordinal)));
    return text(R"({"loaded_modules": %)" PRIu64 R"(, "pinned_bytes": %)" PRIu64, controls().loaded_modules,
                pinned_bytes()) +
           R"(, "allocated_bytes": [)" + joined(bytes, ", ") + R"(], "calls": {)" + joined(calls, ", ") + "}}";
  });
}

THOR_EXPORT void emulator_exchange_memory_limit(int device, uint64_t* bytes) {
  control([&] { std::swap(device_numbered(device).memory_limit, *bytes); });
}

THOR_EXPORT void emulator_exchange_driver_version(int* version) {
  control([&] { std::swap(controls().driver_version, *version); });
}

THOR_EXPORT void emulator_plant_error(const char* function, Result result, int times) {
  control([&] { controls().planted_errors[function] = {result, times}; });
}

}  // namespace thor::emulator
