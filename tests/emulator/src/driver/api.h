#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "fault.h"

// Entry points follow CUDA 12.0's ABI. Their bodies end with `decline` or `fail` to give an error.

#define THOR_EXPORT extern "C" [[gnu::visibility("default")]]

namespace thor::emulator {

using Address = uint64_t;
/// Streams, events and so on are numbered. No number is used twice, so a stale handle is always recognised.
using Handle = uintptr_t;

/// What must hold before an entry point runs. Each includes those before it.
enum class Needs : uint8_t { Nothing, Initialization, Context };

Result enter(const char* name, Needs needs, void (*invoke)(const void*), const void* body);

/// Runs an entry point's body under the driver's one lock.
template <typename Body>
Result call(const char* name, Needs needs, const Body& body) {
  return enter(name, needs, [](const void* erased) { (*static_cast<const Body*>(erased))(); }, &body);
}

template <typename Body>
Result call(const char* name, const Body& body) {
  return call(name, Needs::Context, body);
}

std::mutex& driver_lock();

/// Runs the program's own code, which may not call the driver. The lock must not be held.
void run_callback(void (*function)(void*), void* argument);

/// Prints the fault, and keeps it until a test claims it.
void report(Result result, const std::string& fault);
void forget_explanations();

}  // namespace thor::emulator
