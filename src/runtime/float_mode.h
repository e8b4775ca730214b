#pragma once

#include <cstdint>

namespace thor {

/// While it lives, this thread rounds to nearest, keeps subnormals and never traps, whatever another library has set.
class IeeeFloatMode {
 public:
  IeeeFloatMode() : saved_(read()) {
    if (saved_ != kIeee) write(kIeee);
  }
  ~IeeeFloatMode() {
    if (saved_ != kIeee) write(saved_);
  }
  IeeeFloatMode(const IeeeFloatMode&) = delete;
  IeeeFloatMode& operator=(const IeeeFloatMode&) = delete;

 private:
#ifdef __x86_64__
  static constexpr uint64_t kIeee = 0x1F80;
  static constexpr uint64_t kStickyFlags = 0x3F;
  static uint64_t read() { return __builtin_ia32_stmxcsr() & ~kStickyFlags; }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#else
  static constexpr uint64_t kIeee = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

  uint64_t saved_;
};

}  // namespace thor
