#pragma once

namespace thor {

/// Makes `fork` in other threads wait while it lives, so a child never inherits a held lock or half-made state.
/// Guards nest and do not exclude each other. Never call a host hook under one: the forking thread may hold the host's
/// lock.
class ForkGuard {
 public:
  ForkGuard() noexcept;
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

/// Waits for every guard to end, and stops for good each thread that makes another. Call it just before `exit`, which
/// would otherwise destroy a compiler's globals under a daemon thread that is using them.
void stop_guarded_work() noexcept;

}  // namespace thor
